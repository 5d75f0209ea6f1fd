// The small pieces that pages are made of.

import { h } from "./dom.js";
import { ago, moment, sentence, words } from "./format.js";
import { canChange, go, here, load, params } from "./state.js";

const icons = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  messages: "M4 5h16v11H10l-5 4v-4H4z",
  outbox: "M21 3 10 14M21 3l-7 18-4-7-7-4z",
  pairings: "M9 11a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM2 21a7 7 0 0 1 14 0M19 8v6M16 11h6",
  sessions: "m12 3 9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  quarantine: "M12 3 2 20h20zM12 10v4M12 17v.01",
  actions: "M8 6h13M8 12h13M8 18h13M3.5 6h.01M3.5 12h.01M3.5 18h.01",
  try: "M9 3h6M10 3v6L4 20h16L14 9V3M7 15h10",
  close: "M6 6l12 12M18 6 6 18",
  refresh: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 3v5.5h-5.5",
  check: "m5 12.5 4.5 4.5L19 7",
  next: "m9 6 6 6-6 6",
};

export const icon = (name) => h("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: icons[name] }));

const tones = {
  good: ["sent", "done", "ok", "active", "approved", "open"],
  bad: ["failed", "partial_failed", "error", "rejected", "partial", "absent", "failing"],
  warn: ["unknown", "held", "retrying", "paused", "pending", "drop", "not_dispatched", "warning", "waiting"],
  info: ["queued", "sending", "running", "handled"],
};

export const toneOf = (status) => Object.keys(tones).find((tone) => tones[tone].includes(status)) ?? "plain";
export const badge = (status, tone = toneOf(status)) => h("span", { class: "badge " + tone }, words(status));
export const muted = (...text) => h("span", { class: "muted" }, text);

// id shows a platform's id. It is isolated, so that right-to-left marks in it can't reorder its neighbours.
export const id = (text) => text && h("bdi", { class: "id", title: text }, text);
export const when = (time) => time && h("time", { datetime: time, title: moment(time) }, ago(time));

// prose shows chatweir's own hints, in which backticks mark commands.
export const prose = (text) => text.split("`").map((piece, i) => (i % 2 ? h("code", null, piece) : piece));

export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

// action is a button that leads to a change. Read-only operators get as far as the preview.
export const action = (label, onclick, kind) => button(label, onclick, { class: kind, title: !canChange() && "You can preview this. Applying it needs the operator token." });

export const header = (title, lead, ...tools) =>
  h("header", { class: "page-head" }, h("div", null, h("h1", null, title), h("p", { class: "muted" }, lead)), h("div", { class: "tools" }, tools));

export const card = (title, aside, ...body) => h("section", { class: "card" }, h("header", null, h("h2", null, title), aside), body);

export const empty = (title, advice, ...tools) => h("div", { class: "empty" }, h("h3", null, title), h("p", null, prose(advice)), tools);

export const notice = (tone, text, ...tools) =>
  h("div", { class: "notice " + tone, role: tone === "bad" && "alert" }, h("p", null, text), tools);

export const problem = (error, retry) => notice("bad", prose(sentence(error.message)), retry && button("Try again", retry));

export const loading = (text = "Loading…") => h("p", { class: "loading", role: "status" }, text);

// loaded shows a resource: its error, and its last value if it has one.
export const loaded = (resource, view) => [
  resource.error && problem(resource.error, resource.refresh),
  resource.value === undefined ? !resource.error && loading() : view(resource.value),
];

export const facts = (pairs) =>
  h("dl", { class: "facts" }, Object.entries(pairs).map(([name, value]) => Boolean(value) && h("div", null, h("dt", null, name), h("dd", null, value))));

// tabs are links, each [label, URL, whether it is the present one, a count].
export const tabs = (label, items) =>
  h("nav", { class: "tabs", "aria-label": label }, items.map(([text, url, current, n]) =>
    h("a", { href: url, "aria-current": current && "true" }, text, Boolean(n) && h("span", { class: "count" }, n))));

export const field = (label, control) => h("label", { class: "field" }, h("span", null, label), control);
export const tick = (label, props) => h("label", { class: "tick" }, h("input", { type: "checkbox", ...props }), h("span", null, label));
export const select = (props, options) => h("select", props, options.map(([value, label]) => h("option", { value }, label)));

export function modal(kind, title, close, ...body) {
  const props = {
    key: kind, class: kind, "aria-label": title, onclose: close,
    mounted: (dialog) => dialog.showModal(),
    onmousedown: (event) => event.target === event.currentTarget && close(), // on the backdrop
  };
  return h("dialog", props, h("div", { class: "sheet", tabindex: -1, autofocus: true },
    h("header", null, h("h2", null, title), button(icon("close"), close, { class: "quiet", "aria-label": "Close" })), body));
}

// drawer shows the row that the URL's `open` names, over its list. It returns the view.
export function drawer(signal, { title, get, every, view, missing }) {
  let shown, resource, stop;
  signal.addEventListener("abort", () => stop?.abort());
  return () => {
    const key = params().get("open");
    if (key !== shown) {
      stop?.abort();
      [shown, stop] = [key, new AbortController()];
      resource = key && load(stop.signal, (signal) => get(key, signal), every);
    }
    return key && modal("drawer", title, () => go(here({ open: null })),
      h("div", { class: "body" }, loaded(resource, (value) => (value ? view(value) : empty("Not found", missing)))));
  };
}
