// One recording: the video, and the answer for each pass.
import { address, call, get } from "../api.js";
import { button, checkbox, dialog, empty, field, h, heading, leadNotice, region } from "../dom.js";
import { cameraField, consentFields, describe, enrol, portrait, removeRecording, walkPicture, when } from "../passes.js";
import { player } from "../player.js";
import { isActive } from "../tray.js";

const NEAREST = 3;

function answered(pass, match) {
  if (match?.person) return { ...pass, match, name: match.person, style: "good" };
  return { ...pass, match, ...(pass.problem ? { name: "Not judged", style: "none" } : { name: "Unknown", style: "warn" }) };
}

function edit(recording) {
  const hint = "Only for measuring error rates, and only if one person is in it.";
  const person = field("Who really walks", { name: "person", list: "person-names", value: recording.person, maxlength: 200 }, hint);
  dialog(recording.name, [cameraField(recording.camera), person], "Save", (body) => call("PATCH", `/recordings/${recording.id}`, { body }));
}

function correct(recording, pass) {
  const hint = "It counts towards the error rates. Give a stranger any name that is not enrolled.";
  const name = field("Who is this really?", { name: "person", list: "person-names", value: pass.person, maxlength: 200 }, hint);
  const consent = h("fieldset", { hidden: true, disabled: true }, consentFields());
  const onchange = ({ target }) => (consent.hidden = consent.disabled = !target.checked);
  const fields = [name, !pass.problem && checkbox("Also enrol this walk", { name: "enrol", onchange }), consent];
  dialog(`Pass ${pass.number}`, fields, "Save", async (values) => {
    if (values.enrol) await enrol(values, [{ recording: recording.id, number: pass.number }]);
    await call("PATCH", `/recordings/${recording.id}/passes/${pass.number}`, { body: { person: values.person } });
  });
}

function nearest(recording, { number, match }) {
  const own = address(`/recordings/${recording.id}/passes/${number}/picture`, { frames: 3 });
  const figure = (picture, ...caption) => h("figure", picture, h("figcaption", caption));
  return [
    h(
      "div.nearest",
      figure(h("img.strip", { src: own, alt: "", loading: "lazy", width: 264, height: 128 }), h("strong", "This pass")),
      match.candidates.slice(0, NEAREST).map((each) => figure(walkPicture(each.walk, 3), h("span", each.person), h("span.quiet", each.distance.toFixed(3)))),
    ),
    match.threshold > 0 && h("small.quiet", `Smaller is nearer. A name needs ${match.threshold.toFixed(3)} or less, and a clear lead.`),
  ];
}

export default function recording({ id }) {
  const path = `/recordings/${id}`;
  const opened = new Set();
  const video = player(id, (number) => {
    for (const card of list.children) card.classList.toggle("current", card.dataset.pass === String(number));
    if (matchMedia("(min-width: 900px)").matches) list.querySelector(".current").scrollIntoView({ block: "nearest" });
  });

  function passCard(recording, pass) {
    const ontoggle = ({ target }) => (target.open ? opened.add(pass.number) : opened.delete(pass.number));
    const reason = pass.match ? pass.match.reason : pass.problem;
    const time = recording.has_video && pass.seconds ? button(when(pass), () => video.seek(pass), "link", { title: "Show it in the video" }) : when(pass);
    return h(
      "article.card.pass",
      { "data-pass": pass.number },
      portrait(recording, pass),
      h(
        "div",
        h(`h3.${pass.style}`, pass.name),
        h("p.quiet", `Pass ${pass.number} · `, time, pass.match?.clock && ` · ${pass.match.clock.slice(0, 19).replace("T", " ")}`),
        reason && h("p.reason", reason),
        pass.person && h("span.chip", `Really ${pass.person}`),
      ),
      button("Fix name", () => correct(recording, pass), "small", { "aria-label": `Fix name of pass ${pass.number}` }),
      pass.match?.candidates.length > 0 &&
        h("details", { open: opened.has(pass.number), ontoggle }, h("summary", "Nearest people"), nearest(recording, pass)),
    );
  }

  const top = region("div", (recording, hasPeople) => [
    heading(
      recording.name,
      describe(recording),
      button("Edit", () => edit(recording)),
      hasPeople && h("a.button", { href: address("/matches.csv", { recording: id }), download: true }, "Export CSV"),
      button("Remove", () => removeRecording(recording, () => location.replace("#recordings")), "caution"),
    ),
    recording.warnings.map((text) => h("p.notice.warn", text)),
    hasPeople ? leadNotice() : h("p.notice.warn", "Nobody can be named until you ", h("a", { href: "#enrol" }, "enrol someone"), "."),
  ]);
  const list = region("div.stack", (recording, passes) => {
    if (passes.length) return passes.map((pass) => passCard(recording, pass));
    return empty("Nobody walks in this recording", "If someone does, film their whole body, from head to feet, for two seconds or more.");
  });
  const columns = h("div.watching", list);
  return {
    nodes: [h("a.back", { href: "#recordings" }, "← Recordings"), top, columns],
    async refresh(status) {
      const [recording, found, people] = await Promise.all([get(path), get(`${path}/passes`), get("/people")]);
      top.show(recording, people.length > 0);
      const matches = people.length ? await get("/matches", { recording: id }) : [];
      const passes = found.map((pass, index) => answered(pass, matches[index]));
      list.show({ id, has_video: recording.has_video }, passes);
      if (!recording.has_video) return;
      if (!video.element.isConnected) columns.prepend(video.element);
      await video.show(recording, passes, status.jobs.some((job) => job.queue === "playback" && isActive(job)));
    },
  };
}
