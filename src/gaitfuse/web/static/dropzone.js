// Choosing or dropping files and folders, and sending them one recording at a time.
import { get, upload } from "./api.js";
import { button, h } from "./dom.js";
import { progressCard, showError } from "./tray.js";

const FRAME = /(\.(png|jpe?g|bmp|tiff?|webp|pgm|pbm)|_keypoints\.json)$/i;
const CLUTTER = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/i;
const MIN_FRAMES = 3;
let queue = Promise.resolve();
let unsent = 0;

addEventListener("beforeunload", (event) => unsent && event.preventDefault());
// A file that misses the zone would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

async function listEntry(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const reader = entry.createReader();
  const children = [];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) children.push(...batch);
  return (await Promise.all(children.map(listEntry))).flat();
}

/** From [path, file] pairs to [name, files] pairs. A folder of frames is one recording, and so is any other file. */
function groupRecordings(listed) {
  const wanted = listed.filter(([path]) => !CLUTTER.test(path));
  const folders = Map.groupBy(wanted, ([path]) => path.split("/").slice(0, -1).join("/"));
  return [...folders].flatMap(([folder, own]) => {
    const isOneWalk = own.filter(([path]) => FRAME.test(path)).length >= MIN_FRAMES;
    if (isOneWalk) return [[folder || "masks", own.map(([, file]) => file)]];
    return own.map(([path, file]) => [path, [file]]);
  });
}

async function send(listed, labels) {
  const recordings = groupRecordings(listed);
  if (!recordings.length) throw new Error("There are no files in that. Add videos, or folders of masks.");
  const limit = (await get("/status")).max_upload_bytes;
  for (const [name, files] of recordings) {
    const controller = new AbortController();
    const card = progressCard(`Uploading ${name}`, () => (controller.abort(), card.remove()));
    const sendOne = async () => {
      if (files.reduce((bytes, file) => bytes + file.size, 0) > limit) {
        throw new Error(`It is over the limit of ${(limit / 1e6).toLocaleString("en")} MB. Cut it into parts.`);
      }
      const query = { ...labels, name: [...name].slice(-200).join("") };
      if (!controller.signal.aborted) await upload(files, query, controller.signal, card.setProgress);
    };
    unsent += 1;
    queue = queue
      .then(sendOne)
      .catch((error) => showError(error, `${name} was not added`))
      .finally(() => (card.remove(), (unsent -= 1)));
  }
}

/** `labels()` gives the camera and the person that go with the files. */
export function dropzone(title, labels = () => ({})) {
  const picker = (attributes) => {
    const onchange = ({ target }) => {
      send([...target.files].map((file) => [file.webkitRelativePath || file.name, file]), labels());
      target.value = "";
    };
    return h("input", { type: "file", hidden: true, onchange, ...attributes });
  };
  const [files, folder] = [picker({ multiple: true }), picker({ webkitdirectory: true })];
  const ondrop = async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    const listings = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? listEntry(entry) : [[item.getAsFile().name, item.getAsFile()]];
    });
    await send((await Promise.all(listings)).flat(), labels());
  };
  const zone = h(
    "div.dropzone",
    { ondrop, ondragover: () => zone.classList.add("over"), ondragleave: () => zone.classList.remove("over") },
    h("strong", title),
    h("p.quiet", "Videos, folders of masks or pose files. They stay on this machine, until the server stops."),
    h("div.actions", button("Choose files", () => files.click()), button("Choose a folder", () => folder.click())),
    files,
    folder,
  );
  return zone;
}
