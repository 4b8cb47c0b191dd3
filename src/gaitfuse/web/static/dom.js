// Building blocks of the screens. Text is only ever added as text, never as HTML.

/** An element, as in h("a.button", { href }, "Open"). Children that are null, false or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...shown(children));
  return element;
}

const shown = (children) => [children].flat(Infinity).filter((child) => child || child === 0);
const FOCUSABLE = "a, button, input, summary";

/** A part of a screen. Its `show(data)` draws it again only if the data differ, and keeps the keyboard's place. */
export function region(selector, draw) {
  const element = h(selector);
  let last;
  element.show = (...data) => {
    if (last === (last = JSON.stringify(data))) return;
    const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
    element.replaceChildren(...shown(draw(...data)));
    element.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
  };
  return element;
}

export function heading(title, explanation, ...actions) {
  return h("div.heading", h("div", h("h1", title), explanation && h("p.quiet", explanation)), h("div.actions", actions));
}

export function empty(title, advice, ...actions) {
  return h("div.empty", h("h2", title), h("p.quiet", advice), h("div.actions", actions));
}

export const nobodyEnrolled = (advice) =>
  empty("Nobody is enrolled yet", advice, h("a.button.primary", { href: "#enrol" }, "Enrol someone"));

export const leadNotice = () => h("p.notice", h("strong", "A match is a lead, never proof. "), "Check it before you act on it.");

export function field(label, attributes, hint) {
  return h("label.field", h("span", label), h("input", { autocomplete: "off", ...attributes }), hint && h("small", hint));
}

export const checkbox = (label, attributes) => h("label.check", h("input", { type: "checkbox", ...attributes }), label);

export function button(label, onclick, style = "", attributes = {}) {
  return h(`button.${style}`, { type: "button", onclick, ...attributes }, label);
}

export function table(headings, rows) {
  const head = h("tr", headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map(([first, ...rest]) => h("tr", h("th", { scope: "row" }, first), rest.map((cell) => h("td", cell))));
  return h("div.table", { tabindex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

/** A form that shows what `submit(values)` throws. If `chosen` would mend that, it offers to send it with `chosen`. */
export function form(children, actions, submit) {
  const problem = h("div.notice.bad", { role: "alert", hidden: true });
  const element = h("form", children, problem, h("div.actions", actions));
  element.addEventListener("input", () => (problem.hidden = true));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    const values = Object.fromEntries(new FormData(element, event.submitter));
    element.ariaBusy = "true";
    problem.hidden = true;
    try {
      await submit(values);
    } catch (error) {
      const overrule = error.arguments?.includes("chosen") && h("button", { name: "chosen", value: "yes" }, "Enrol anyway");
      problem.replaceChildren(...shown([h("p", error.message), overrule]));
      problem.hidden = false;
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

export function dialog(title, children, action, submit, style = "primary") {
  const actions = [h(`button.${style}`, action), button("Cancel", () => element.close(), "", { autofocus: style === "danger" })];
  const content = form(children, actions, async (values) => {
    await submit(values);
    element.close();
  });
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, h("h2", title), content);
  document.body.append(element);
  element.showModal();
  return element;
}

export const confirmErasing = (title, text, action, erase) => dialog(title, h("p", text), action, erase, "danger");

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const link = (screen, query) => `#${screen}?${new URLSearchParams(query)}`;
