// The corner that shows uploads, background jobs and messages on every screen.
import { call } from "./api.js";
import { button, h } from "./dom.js";

const tray = document.getElementById("tray");
const NOTE_MILLISECONDS = 5000;
const jobCards = new Map();

export function progressCard(title, cancel) {
  const bar = h("progress", { "aria-label": title });
  const card = h("div.toast", h("div", h("span", title), bar), button("Cancel", cancel, "small"));
  card.setProgress = (share) => (share == null ? bar.removeAttribute("value") : (bar.value = share));
  tray.append(card);
  return card;
}

function messageCard(style, title, lines, onDismiss) {
  const dismiss = button("Dismiss", () => (card.remove(), onDismiss?.()), "small");
  const text = h("div", title && h("strong", title), lines.map((line) => h("p", line)));
  const card = h(`div.toast.${style}`, { role: style === "bad" ? "alert" : "status" }, text, dismiss);
  tray.append(card);
  return card;
}

export const showError = (error, title) => messageCard("bad", title, [error.message]);

/** Say that something is done. It goes by itself unless there are warnings. */
export function showDone(title, warnings = []) {
  const card = messageCard(warnings.length ? "warn" : "good", title, warnings);
  if (!warnings.length) setTimeout(() => card.remove(), NOTE_MILLISECONDS);
}

export const isActive = (job) => job.state === "waiting" || job.state === "running";

function jobCard(job) {
  const dismiss = () => call("DELETE", `/jobs/${job.id}`);
  if (isActive(job)) return progressCard(job.title, () => call("POST", `/jobs/${job.id}/cancel`));
  if (job.state === "failed") return messageCard("bad", `${job.title} failed`, [job.error], dismiss);
  return messageCard("warn", job.title, job.warnings, dismiss);
}

export function showJobs(jobs) {
  const key = (job) => `${job.id} ${isActive(job)}`;
  const shown = new Map(jobs.filter((job) => isActive(job) || job.error || job.warnings.length).map((job) => [key(job), job]));
  for (const [each, card] of jobCards) {
    if (shown.has(each)) continue;
    card.remove();
    jobCards.delete(each);
  }
  for (const [each, job] of shown) {
    if (!jobCards.has(each)) jobCards.set(each, jobCard(job));
    jobCards.get(each).setProgress?.(job.state === "waiting" ? 0 : job.progress);
  }
}
