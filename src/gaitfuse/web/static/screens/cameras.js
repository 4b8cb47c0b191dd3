// Adapting to the cameras.
import { call, get } from "../api.js";
import { button, checkbox, confirmErasing, count, empty, form, h, heading, nobodyEnrolled, region } from "../dom.js";

const ADVISED_WALKS = 20; // ten people, twice each

function state({ camera, learnt, held_back, recorded_walks }) {
  if (!camera) return ["", "Cannot be learnt", "Name the camera of these recordings, with Edit on each one's page."];
  if (held_back) return ["warn", "Held back", `The last recordings taught nothing: ${held_back}.`];
  if (learnt) return ["good", "Learnt", "Its walks are corrected before they are matched."];
  if (recorded_walks >= ADVISED_WALKS) return ["", "Ready to try", "That is enough, if ten people or more are in them and on another camera."];
  return ["warn", "Film more", `About ${count(ADVISED_WALKS - recorded_walks, "more walk")} would do, by ten different people.`];
}

function card(camera) {
  const [style, label, advice] = state(camera);
  const facts = { "Walks in recordings": camera.recorded_walks, "Walks learnt from": camera.learnt_walks, "People enrolled": camera.enrolled_people };
  return h(
    "article.card.camera",
    h("div.between", h("h3", camera.camera || "No name"), h(`span.chip.${style}`, label)),
    camera.camera && !camera.learnt && h("progress", { value: camera.recorded_walks, max: ADVISED_WALKS, "aria-label": "Walks to adapt on" }),
    h("dl", Object.entries(facts).map(([name, value]) => [h("dt", name), h("dd", value)])),
    h("p.quiet", advice),
  );
}

function outcome({ new_walks, paired_walks, poor_walks, advice }) {
  const learnt = `${count(new_walks, "walk")} were new, ${paired_walks} are paired across cameras, and ${poor_walks} could not be judged. `;
  return h("p.notice.good", { role: "status" }, h("strong", "Adapted. "), learnt, advice ?? h("a", { href: "#errors" }, "See the error rates."));
}

function reset() {
  const text = "Walks are then matched as they were before adapting. Enrolled people stay.";
  confirmErasing("Erase what was learnt?", text, "Erase", () => call("DELETE", "/adaptation"));
}

function adaptPanel(isLearnt) {
  const fields = [
    h("h2", "Adapt to these cameras"),
    h("p.quiet", "Film the same ten or more people on each camera, a few passes each, and add them under Recordings. They need no names, and only statistics are kept. If the recordings cannot serve, nothing changes."),
    checkbox("Everyone in the recordings agreed to this", { required: true }),
  ];
  const actions = [h("button.primary", "Adapt"), isLearnt && button("Erase what was learnt", reset, "caution")];
  return h("div.card", form(fields, actions, () => call("POST", "/adaptation", { body: {} })));
}

export default function cameras() {
  const page = region("div.stack", ({ cameras, last_adaptation }, hasPeople) => {
    if (!hasPeople) return nobodyEnrolled("Enrol people first. Then come back to teach gaitfuse your cameras.");
    if (!cameras.some((each) => each.camera)) {
      return empty("No camera has a name", "Give the camera's name when you add its recordings.", h("a.button.primary", { href: "#recordings" }, "Add recordings"));
    }
    return [last_adaptation && outcome(last_adaptation), h("div.grid.wide", cameras.map(card)), adaptPanel(cameras.some((each) => each.learnt))];
  });
  return {
    nodes: [heading("Cameras", "Each camera makes a walk look different. Adapting learns how, so that people are named on all of them."), page],
    async refresh() {
      const [found, people] = await Promise.all([get("/cameras"), get("/people")]);
      page.show(found, people.length > 0);
    },
  };
}
