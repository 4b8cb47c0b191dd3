// Everyone who is enrolled.
import { get } from "../api.js";
import { button, count, empty, h, heading, link, nobodyEnrolled, region } from "../dom.js";
import { walkPicture } from "../passes.js";

const PAGE = 48;

function card({ person, walks, cameras, missing, first_walk }) {
  return h(
    "a.card.person",
    { href: link("person", { name: person }) },
    walkPicture(first_walk, 4),
    h("strong", person),
    h("span.quiet", [count(walks, "walk"), cameras.join(", ")].filter(Boolean).join(" · ")),
    missing.length > 0 && h("small.missing", `Lacks ${missing.join("; ")}`),
  );
}

export default function people() {
  let [everyone, limit] = [[], PAGE];
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search people", hidden: true, oninput: show });
  const list = region("div", (shown, matching, total) => {
    if (!total) return nobodyEnrolled("Film someone who agreed, walking for a few seconds with their whole body in view. Then add the video here.");
    if (!matching) return empty("Nobody has that name", "Try fewer letters.");
    const more = matching > shown.length && button(`Show more of ${matching.toLocaleString("en")}`, () => ((limit += PAGE), show()));
    return [h("div.grid", shown.map(card)), h("div.actions.more", more)];
  });

  function show() {
    const matching = everyone.filter((each) => each.person.toLowerCase().includes(search.value.trim().toLowerCase()));
    list.show(matching.slice(0, limit), matching.length, everyone.length);
  }

  const enrol = h("a.button.primary", { href: "#enrol", hidden: true }, "Enrol someone");
  return {
    nodes: [heading("People", "Those who agreed to be recognised by their walk.", search, enrol), list],
    async refresh() {
      everyone = await get("/people");
      search.hidden = enrol.hidden = !everyone.length;
      show();
    },
  };
}
