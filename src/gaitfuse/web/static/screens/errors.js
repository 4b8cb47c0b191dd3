// Error rates on labelled recordings, and the stranger rate.
import { call, get } from "../api.js";
import { button, count, empty, h, heading, leadNotice, nobodyEnrolled, region, table } from "../dom.js";
import { showDone } from "../tray.js";

const USUAL_RATES = [0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.25];
const OUTCOMES = { right: "Right", wrong: "Wrong", unknown: "Unknown", strangers_named: "Stranger named", strangers_unknown: "Stranger unknown", no_walk: "No walk" };
const MEASURES = [
  ["right", "good", "Named rightly", "walks by enrolled people got the right name", "Label walks of enrolled people to measure this."],
  ["wrong", "bad", "Named wrongly", "walks by enrolled people got someone else's name", "Label walks of enrolled people to measure this."],
  ["strangers_named", "warn", "Strangers named", "walks by strangers got a name", "Label walks of people who are not enrolled to measure this."],
];
const asPercent = (share) => `${Number((100 * share).toPrecision(3))}%`;

function tile([, style, title, meaning, advice], rate) {
  if (!rate) return h("article.card.tile", h("h3", title), h("p.figure", "–"), h("p.quiet", advice));
  return h(
    "article.card.tile",
    h("h3", title),
    h(`p.figure.${style}`, `${Math.round(rate.percent)}%`),
    h("p", `${rate.count} of ${rate.total} ${meaning}.`),
    h("p.quiet", `The true rate is likely between ${Math.round(rate.low)}% and ${Math.round(rate.high)}%.`),
  );
}

function cost(point) {
  if (!point) return h("p.quiet", "Run a test to see what each setting costs on your own recordings.");
  return MEASURES.filter(([key]) => point[key]).map(([key, style, title]) =>
    h("div.meter", h("span", title), h(`progress.${style}`, { value: point[key].percent, max: 100, "aria-label": title }), h("span", `${point[key].count} of ${point[key].total}`)),
  );
}

function ratePanel(current, result) {
  const rates = [...new Set([...(result?.trade_off.map((point) => point.false_names) ?? USUAL_RATES), current])].sort((a, b) => a - b);
  const slider = h("input", { type: "range", min: 0, max: rates.length - 1, value: rates.indexOf(current), "aria-label": "Stranger rate", oninput: show });
  const aim = h("strong");
  const costs = region("div.stack", cost);
  const save = button("Use this rate", async () => {
    const { false_names } = await call("PUT", "/settings", { body: { false_names: rates[slider.value] } });
    showDone(`The stranger rate is ${asPercent(false_names)}`);
    if (result) await call("POST", "/test", { body: {} });
  }, "primary");

  function show() {
    const rate = rates[slider.value];
    aim.textContent = slider.ariaValueText = asPercent(rate);
    save.disabled = rate === current;
    costs.show(result?.trade_off.find((point) => point.false_names === rate));
  }
  show();
  const ends = h("div.scale", h("span", "Fewer strangers named"), h("span", "More people recognised"));
  return h(
    "section.card.rate",
    h("div.stack", h("h2", "Stranger rate"), h("p", "Aim to name at most ", aim, " of strangers' walks."), h("div", slider, ends), h("div.actions", save, h("span.quiet", `In use: ${asPercent(current)}`))),
    costs,
  );
}

function counts(title, groups) {
  const rows = Object.entries(groups).map(([name, own]) => [name || "No name", ...Object.keys(OUTCOMES).map((key) => own[key] || h("span.quiet", "·"))]);
  return h("section.card", h("h2", `By ${title.toLowerCase()}`), table([title, ...Object.values(OUTCOMES)], rows));
}

const runTest = (label) => button(label, () => call("POST", "/test", { body: {} }), "primary");

function report(result, labelled) {
  const note = `Measured at a stranger rate of ${asPercent(result.rates.false_names)}. Anyone who is not enrolled is a stranger. Walks that could not be judged (${result.poor_walks}) count as unknown, and those that are themselves enrolled (${result.enrolled_walks}) are left out.`;
  return [h("div.grid.wide", MEASURES.map((measure) => tile(measure, result.rates[measure[0]]))), h("div.between", h("p.quiet", note), labelled && runTest("Test again"))];
}

function invitation(labelled) {
  if (labelled) return empty("Ready to test", `${count(labelled, "pass has", "passes have")} a true name to compare the answer with.`, runTest("Run the test"));
  const advice = "Add recordings that you did not enrol, and say who really walks in them. Include some strangers.";
  return empty("Nothing to test on yet", advice, h("a.button.primary", { href: "#recordings" }, "Add recordings"));
}

export default function errors() {
  const page = region("div.stack", (settings, result, labelled) => {
    if (!settings) return nobodyEnrolled("Enrol people first. Then measure how often they and strangers are named.");
    return [
      result ? [leadNotice(), report(result, labelled > 0)] : invitation(labelled),
      ratePanel(settings.false_names, result),
      result && [counts("Camera", result.cameras), counts("Person", result.people)],
    ];
  });
  return {
    nodes: [heading("Error rates", "How often the answers are right on your own cameras."), page],
    async refresh() {
      const [people, result, recordings] = await Promise.all([get("/people"), get("/test"), get("/recordings")]);
      const labelled = recordings.reduce((sum, each) => sum + (each.labelled || Number(each.passes === 0 && each.person !== "")), 0);
      page.show(people.length ? await get("/settings") : null, result, labelled);
    },
  };
}
