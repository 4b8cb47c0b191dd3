// Adding recordings, and who was seen in each.
import { address, get } from "../api.js";
import { button, empty, field, h, heading, leadNotice, link, region } from "../dom.js";
import { dropzone } from "../dropzone.js";
import { cameraField, describe, removeRecording } from "../passes.js";

const PAGE = 20;

function seen(matches) {
  const names = [...new Set(matches.map((match) => match.person).filter(Boolean))];
  const unknown = matches.filter((match) => !match.person && match.walks).length;
  return [names.map((name) => h("span.chip.good", name)), unknown > 0 && h("span.chip.warn", `${unknown} unknown`)];
}

function row(recording, matches) {
  const isRead = recording.passes !== null;
  return h(
    "article.card.row",
    h(
      "div",
      isRead ? h("a.title", { href: link("recording", { id: recording.id }) }, recording.name) : h("strong", recording.name),
      h("p.quiet", isRead ? describe(recording) : "Looking for walkers…"),
    ),
    h("div.chips", isRead && !recording.walks ? h("span.chip", "Nobody walks") : seen(matches ?? [])),
    button("Remove", () => removeRecording(recording), "small", { "aria-label": `Remove ${recording.name}` }),
  );
}

export default function recordings() {
  let limit = PAGE;
  const answers = {};
  const labels = h(
    "div.stack",
    cameraField("", "Named cameras recognise far more people."),
    field("Who really walks (optional)", { name: "person", list: "person-names", maxlength: 200 }, "For error rates, if each shows one person."),
  );
  const values = () => Object.fromEntries([...labels.querySelectorAll("input")].map((input) => [input.name, input.value]));
  const exportLink = h("a.button", { href: address("/matches.csv"), download: true, hidden: true }, "Export CSV");
  const list = region("div.stack", (shown, total, hasPeople, matches) => {
    if (!total) return empty("No recordings yet", "Name the camera, and then drop its videos above to see who passed when.");
    return [
      hasPeople ? leadNotice() : h("p.notice.warn", "Nobody can be named until you ", h("a", { href: "#enrol" }, "enrol someone"), "."),
      shown.map((recording) => row(recording, hasPeople ? matches[recording.id] : [])),
      total > shown.length && h("div.actions.more", button("Show more", () => ((limit += PAGE), dispatchEvent(new Event("changed"))))),
    ];
  });
  return {
    nodes: [heading("Recordings", "See who passed, and when.", exportLink), h("div.card.adding", labels, dropzone("Drop recordings here", values)), list],
    async refresh() {
      const [all, people] = await Promise.all([get("/recordings"), get("/people")]);
      const show = () => list.show(all.slice(0, limit), all.length, people.length > 0, answers);
      exportLink.hidden = !(people.length && all.some((each) => each.passes));
      show();
      for (const { id, passes } of all.slice(0, limit)) {
        if (!passes || !people.length || !list.isConnected) continue;
        const matches = await get("/matches", { recording: id }).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
        answers[id] = matches.map(({ person, walks }) => ({ person, walks }));
        show();
      }
    },
  };
}
