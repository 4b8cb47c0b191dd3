// What several screens show of a recording's passes.
import { address, call } from "./api.js";
import { checkbox, clock, confirmErasing, count, field, h } from "./dom.js";
import { showDone } from "./tray.js";

/** A video's colour crop, or else a silhouette. */
export function portrait(recording, pass) {
  const path = `/recordings/${recording.id}/passes/${pass.number}`;
  const src = pass.has_crop ? address(`${path}/crop`) : address(`${path}/picture`, { frames: 1 });
  return h("img.portrait", { src, alt: "", loading: "lazy" });
}

export const walkPicture = (number, frames, alt = "") =>
  h("img.strip", { src: address(`/walks/${number}/picture`, { frames }), alt, loading: "lazy", width: 88 * frames, height: 128 });

export const when = (pass) => (pass.seconds ? pass.seconds.map(clock).join("–") : `frames ${pass.frames.join("–")}`);

export const describe = (recording) =>
  [recording.camera ? `Camera: ${recording.camera}` : "No camera named", count(recording.passes, "pass", "passes")].join(" · ");

export const cameraField = (value, hint) => field("Camera", { name: "camera", list: "camera-names", value, maxlength: 200 }, hint);

export const consentFields = () => [
  field("Consent note", { name: "consent", required: true, maxlength: 2000, placeholder: "Form 12, signed" }, "It is kept with the walks."),
  checkbox("This person agreed to be enrolled", { required: true }),
];

export async function enrol({ person, consent, camera, chosen }, passes) {
  const result = await call("POST", "/people", { body: { person, consent, camera, passes, chosen: Boolean(chosen) } });
  showDone(`${result.person}: ${count(result.added, "new walk")} enrolled`, result.warnings);
}

export function removeRecording(recording, then) {
  const text = "Its files and pictures are deleted. Walks that you enrolled from it stay, and so does your original.";
  confirmErasing(`Remove ${recording.name}?`, text, "Remove", async () => {
    await call("DELETE", `/recordings/${recording.id}`);
    then?.();
  });
}
