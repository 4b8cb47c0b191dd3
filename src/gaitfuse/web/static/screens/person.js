// One person's walks.
import { call, get } from "../api.js";
import { button, confirmErasing, count, dialog, field, h, heading, link, region } from "../dom.js";
import { walkPicture } from "../passes.js";
import { showDone } from "../tray.js";

const KINDS = { both: "Silhouettes and skeletons", silhouettes: "Silhouettes", keypoints: "Skeletons" };

function rename(person) {
  dialog(`Rename ${person}`, field("Name", { name: "name", value: person, required: true, maxlength: 200 }), "Rename", async ({ name }) => {
    const renamed = await call("PATCH", "/person", { query: { name: person }, body: { name } });
    location.replace(link("person", { name: renamed.person }));
  });
}

function forget(person) {
  const text = "Their walks are erased from the gallery for good. Recordings that show them stay until you remove them or stop the server.";
  confirmErasing(`Forget ${person}?`, text, "Forget", async () => {
    const { warnings } = await call("DELETE", "/person", { query: { name: person } });
    location.replace("#people");
    showDone("The person is forgotten", warnings);
  });
}

function removeWalk(walk, isLast) {
  const text = isLast ? `It is the last one, so ${walk.person} is forgotten.` : "It is erased from the gallery for good.";
  confirmErasing("Remove this walk?", text, "Remove", async () => {
    const { warnings } = await call("DELETE", `/walks/${walk.number}`);
    if (isLast) location.replace("#people");
    showDone("The walk is removed", warnings);
  });
}

function walkCard(walk, _, walks) {
  const facts = {
    Camera: walk.camera ?? "Not named",
    Seen: walk.direction,
    Holds: KINDS[walk.kind],
    Enrolled: walk.enrolled && new Date(walk.enrolled).toLocaleDateString(undefined, { dateStyle: "medium" }),
    Consent: walk.consent ?? "No note",
  };
  return h(
    "article.card.walk",
    walkPicture(walk.number, 6, `Walk ${walk.number}`),
    h("dl", Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", value)])),
    h("div.actions", button("Remove walk", () => removeWalk(walk, walks.length === 1), "small")),
  );
}

export default function person({ name }) {
  const page = region("div", ({ person, walks, missing }) => [
    heading(
      person,
      count(walks.length, "enrolled walk"),
      h("a.button.primary", { href: link("enrol", { name: person }) }, "Add walks"),
      button("Rename", () => rename(person)),
      button("Forget", () => forget(person), "caution"),
    ),
    missing.length > 0 && h("div.notice.warn", h("strong", "Still to add"), h("ul", missing.map((text) => h("li", text)))),
    h("div.grid.wide", walks.map(walkCard)),
  ]);
  return {
    nodes: [h("a.back", { href: "#people" }, "← People"), page],
    refresh: async () => page.show(await get("/person", { name })),
  };
}
