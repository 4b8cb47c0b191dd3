// Picking a person out of recordings, and naming them.
import { get } from "../api.js";
import { count, field, form, h, heading, link, region } from "../dom.js";
import { dropzone } from "../dropzone.js";
import { cameraField, consentFields, describe, enrol as send, portrait, when } from "../passes.js";

function choice(recording, pass) {
  const value = JSON.stringify({ recording: recording.id, number: pass.number });
  return h(
    "label.choice",
    h("input", { type: "checkbox", value, disabled: Boolean(pass.problem) }),
    portrait(recording, pass),
    h("strong", `Pass ${pass.number}`),
    h("small", pass.problem ?? when(pass)),
  );
}

/** Its passes load once it is opened, and are never drawn again, so that the ticks stay. */
function recordingPanel(recording, open) {
  const choices = h("div.choices");
  const ontoggle = async () => {
    const passes = await get(`/recordings/${recording.id}/passes`);
    const nobody = h("p.quiet", "Nobody walks in this recording. Film the whole body, from head to feet, for two seconds or more.");
    if (!choices.children.length) choices.append(...(passes.length ? passes.map((pass) => choice(recording, pass)) : [nobody]));
  };
  return h("details.card", { open, ontoggle }, h("summary", h("strong", recording.name), h("span.quiet", describe(recording))), choices);
}

export default function enrol({ name }) {
  const panels = new Map();
  const picked = () => [...list.querySelectorAll(":checked")].map((box) => JSON.parse(box.value));
  const tally = region("p.quiet", (number) => (number ? `${count(number, "pass", "passes")} picked` : "No pass is picked yet"));
  const list = h("div.stack", { onchange: () => tally.show(picked().length) });
  const hint = region("p.quiet", (reading, ready) => {
    if (reading) return `Looking for walkers in ${count(reading, "recording")}…`;
    return ready ? "Tick every pass that shows this person." : "Everyone who walks in your recordings will appear here.";
  });
  const fields = [
    field("Name", { name: "person", value: name, list: "person-names", required: true, maxlength: 200 }),
    cameraField("", "One name for each camera, such as “door”. Leave it empty to keep the recordings' own."),
    consentFields(),
  ];
  const details = form(fields, [h("button.primary", "Enrol"), tally], async (values) => {
    if (!picked().length) throw new Error("Pick at least one pass of this person first.");
    await send(values, picked());
    location.hash = link("person", { name: values.person });
  });
  let isFirst = true;
  return {
    nodes: [
      h("a.back", { href: "#people" }, "← People"),
      heading("Enrol someone", "Two walks or more work best, from each camera that should recognise them."),
      h(
        "div.columns",
        h("div.stack", h("h2", "1. Add recordings"), dropzone("Drop recordings of the person here"), h("h2", "2. Pick the person"), hint, list),
        h("div.stack.sticky", h("h2", "3. Say who it is"), h("div.card", details)),
      ),
    ],
    async refresh() {
      const recordings = await get("/recordings");
      const ready = recordings.filter((each) => each.passes !== null);
      for (const [id, panel] of panels) if (!ready.some((each) => each.id === id)) panel.remove();
      for (const recording of ready.toReversed().filter((each) => !panels.has(each.id))) {
        panels.set(recording.id, recordingPanel(recording, !isFirst || recording === ready[0]));
        list.prepend(panels.get(recording.id));
      }
      isFirst = false;
      hint.show(recordings.length - ready.length, ready.length);
      tally.show(picked().length);
    },
  };
}
