// Shows the screen that the address names, and keeps it in step with the server.
// A screen is a function of its address's query. It returns its `nodes`, and `refresh(status)` to fill them.
import { get } from "./api.js";
import { empty, h, region } from "./dom.js";
import cameras from "./screens/cameras.js";
import enrol from "./screens/enrol.js";
import errors from "./screens/errors.js";
import people from "./screens/people.js";
import person from "./screens/person.js";
import recording from "./screens/recording.js";
import recordings from "./screens/recordings.js";
import { isActive, showError, showJobs } from "./tray.js";

const SCREENS = { people, person, enrol, recordings, recording, cameras, errors };
const TABS = { person: "people", enrol: "people", recording: "recordings" };
const BUSY_MILLISECONDS = 300;
const IDLE_MILLISECONDS = 2000;
const main = document.querySelector("main");
const [offline, galleryName] = ["offline", "gallery"].map((id) => document.getElementById(id));
const [personNames, cameraNames] = ["person-names", "camera-names"].map((id) => {
  const list = region("datalist", (names) => names.map((value) => h("option", { value })));
  document.getElementById(id).replaceWith(Object.assign(list, { id }));
  return list;
});
let screen, timer, shownState;
let lastPoll = 0;

function open() {
  const [name, query] = location.hash.slice(1).split("?");
  const known = Object.hasOwn(SCREENS, name) ? name : "people";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${TABS[known] ?? known}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · gaitfuse`;
  }
  document.querySelector("dialog")?.close();
  screen = SCREENS[known](Object.fromEntries(new URLSearchParams(query)));
  main.replaceChildren(...screen.nodes);
  scrollTo(0, 0);
  poll(true);
}

/** One refresh of a screen at a time, so that an older answer never replaces a newer one. */
async function refresh(own, status) {
  own.pending = status;
  if (own.isRefreshing) return;
  own.isRefreshing = true;
  try {
    while (own.pending && own === screen) {
      const latest = own.pending;
      own.pending = null;
      await own.refresh(latest);
    }
  } catch (error) {
    if (own !== screen) return;
    if (error.status !== 404) throw error;
    main.replaceChildren(empty("This is gone", error.message, h("a.button", { href: "#people" }, "Go to People")));
  } finally {
    own.isRefreshing = false;
  }
}

async function suggestNames() {
  const [enrolled, uploaded] = await Promise.all([get("/people"), get("/recordings")]);
  personNames.show(enrolled.map((each) => each.person));
  cameraNames.show([...new Set([...enrolled.flatMap((each) => each.cameras), ...uploaded.map((each) => each.camera)])]);
}

async function poll(isChanged) {
  const number = ++lastPoll;
  clearTimeout(timer);
  if (isChanged) shownState = null;
  const status = await get("/status").catch((error) => error);
  if (number !== lastPoll) return;
  timer = setTimeout(poll, status.jobs?.some(isActive) ? BUSY_MILLISECONDS : IDLE_MILLISECONDS);
  offline.hidden = !(status instanceof Error);
  offline.textContent = status.message ?? "";
  if (!offline.hidden) return showJobs([]);
  galleryName.textContent = status.simulated ? "Demo: simulated people" : status.gallery;
  galleryName.classList.toggle("warn", status.simulated);
  showJobs(status.jobs);
  const state = JSON.stringify([status.revision, status.jobs.map((job) => [job.id, isActive(job)])]);
  if (state === shownState) return;
  shownState = state;
  await Promise.all([refresh(screen, status), suggestNames()]);
}

addEventListener("unhandledrejection", (event) => showError(event.reason));
addEventListener("changed", () => poll(true));
addEventListener("focus", () => poll(true));
addEventListener("hashchange", () => (open(), main.focus({ preventScroll: true })));
open();
