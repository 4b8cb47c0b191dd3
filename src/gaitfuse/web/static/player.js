// A video with names drawn over it, above a timeline that seeks.
import { address, call, get } from "./api.js";
import { button, clock, h, region } from "./dom.js";

const MAX_GAP_SECONDS = 0.5; // over a longer one, the person is hidden
const FRAME_SECONDS = 0.04;
const percent = (part, whole) => `${(100 * part) / whole}%`;

function boxAt({ times, boxes }, seconds) {
  if (seconds < times[0] - FRAME_SECONDS || seconds > times.at(-1) + FRAME_SECONDS) return null;
  const index = Math.max(times.findLastIndex((time) => time <= seconds + 0.001), 0);
  return seconds - times[index] > MAX_GAP_SECONDS ? null : boxes[index];
}

/** Each pass's row on the timeline: the first in which it overlaps no other. */
function rowsOf(passes) {
  const ends = [];
  return passes.map(({ seconds: [start, end] }) => {
    const free = ends.findIndex((other) => other < start);
    const row = free < 0 ? ends.length : free;
    ends[row] = end;
    return row;
  });
}

/** `show(recording, passes, isPreparing)` takes passes with a `name` and a `style`. `onSeek` gets a pass's number. */
export function player(id, onSeek) {
  const path = `/recordings/${id}`;
  const video = h("video", { controls: true, muted: true, playsinline: true, controlslist: "nofullscreen nodownload" });
  const overlay = h("div.overlay");
  const playhead = h("div.playhead");
  const waiting = region("div.waiting", (isPreparing) =>
    isPreparing ? "Preparing the video…" : button("Prepare the video", () => call("POST", `${path}/video`)),
  );
  const screen = h("div.screen", waiting);
  let [tracks, passes, playback, isStarted] = [[], [], null, false];

  const seek = (pass) => {
    video.currentTime = video.paused ? (pass.seconds[0] + pass.seconds[1]) / 2 : pass.seconds[0];
    onSeek(pass.number);
  };
  const seekToClick = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    if (event.target === event.currentTarget) video.currentTime = ((event.clientX - left) / width) * playback.seconds;
  };
  const timeline = region("div.timeline", (timed, seconds) => {
    const rows = rowsOf(timed);
    const bars = timed.map((pass, index) => {
      const [start, end] = pass.seconds;
      const style = { left: percent(start, seconds), width: percent(Math.min(end, seconds) - start, seconds), top: `${6 + 28 * rows[index]}px` };
      const title = `${pass.name} at ${clock(start)}`;
      return button(pass.name, () => seek(pass), pass.style, { style, title, "aria-label": title });
    });
    const style = { height: `${36 + 28 * Math.max(0, ...rows)}px` };
    return [
      h("div.lanes", { style, onclick: seekToClick, role: "group", "aria-label": "Timeline" }, bars, playhead),
      h("div.scale", [0, 0.5, 1].map((share) => h("span", clock(share * seconds)))),
    ];
  });

  function draw() {
    if (!playback) return;
    const { width, height, seconds } = playback;
    const boxes = tracks.flatMap((track) => {
      const box = boxAt(track, video.currentTime);
      const pass = box && passes.find((each) => each.number === track.number);
      if (!pass) return [];
      const [left, top, right, bottom] = box.map((value) => Math.max(value, 0));
      const style = { left: percent(left, width), top: percent(top, height), width: percent(right - left, width), height: percent(bottom - top, height) };
      return h(`div.box.${pass.style}`, { style }, h(top > height / 12 ? "span.above" : "span", `${pass.number} ${pass.name}`));
    });
    overlay.replaceChildren(...boxes);
    playhead.style.left = percent(video.currentTime, seconds);
  }
  const animate = () => {
    draw();
    if (!video.paused && video.isConnected) requestAnimationFrame(animate);
  };
  video.addEventListener("play", animate);
  video.addEventListener("timeupdate", draw);

  async function show(recording, named, isPreparing) {
    passes = named;
    if (!isStarted) {
      isStarted = isPreparing = true;
      [tracks] = await Promise.all([get(`${path}/boxes`), recording.playback ?? call("POST", `${path}/video`)]);
    }
    waiting.show(isPreparing);
    if (recording.playback && !playback) {
      playback = recording.playback;
      video.src = address(`${path}/video`);
      screen.style.setProperty("--aspect", playback.width / playback.height);
      screen.replaceChildren(video, overlay);
    }
    if (playback) timeline.show(passes.filter((pass) => pass.seconds), playback.seconds || FRAME_SECONDS);
    draw();
  }
  return { element: h("div.player", screen, timeline), show, seek };
}
