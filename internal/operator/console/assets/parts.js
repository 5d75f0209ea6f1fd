// The small pieces that pages are made of.

import { h } from "./dom.js";
import { ago, moment, sentence, stamp, words } from "./format.js";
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
  back: "m15 6-6 6 6 6",
  down: "m6 9 6 6 6-6",
  inbox: "M3 13h5l1.5 3h5l1.5-3h5M5.5 5h13L21 13v6H3v-6z",
  search: "M11 18a7 7 0 1 0 0-14 7 7 0 0 0 0 14zM20 20l-4-4",
  file: "M14 3H6v18h12V7zM14 3v4h4",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  attach: "m20 11-8.2 8.2a4.8 4.8 0 0 1-6.8-6.8l8.3-8.3a3.2 3.2 0 0 1 4.5 4.5l-8.2 8.3a1.6 1.6 0 0 1-2.3-2.3L15 7",
  clock: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 7v5l3 2",
  checks: "m2 12.5 4.5 4.5L16 7M12 16l1 1 9-10",
  alert: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 8v5M12 16v.01",
  bot: "M5 9h14v10H5zM12 9V5M9.5 14v.01M14.5 14v.01M2 13v3M22 13v3",
  person: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4 21a8 8 0 0 1 16 0",
  info: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 11v5M12 8v.01",
};

export const icon = (name) => h("svg", { class: "icon icon-" + name, viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: icons[name] }));

const tones = {
  good: ["sent", "done", "ok", "active", "approved", "answered", "delivered", "read"],
  bad: ["failed", "partial_failed", "error", "rejected", "partial", "away", "failing"],
  warn: ["unknown", "held", "retrying", "paused", "pending", "drop", "not_dispatched", "warning", "waiting", "needs_human"],
  info: ["queued", "sending", "running", "handled", "open"],
};

export const toneOf = (status) => Object.keys(tones).find((tone) => tones[tone].includes(status)) ?? "plain";
export const badge = (status, tone = toneOf(status)) => h("span", { class: "badge " + tone }, words(status));
export const muted = (...text) => h("span", { class: "muted" }, text);

// id shows a platform's id. It is isolated, so that right-to-left marks in it can't reorder its neighbours.
export const id = (text) => text && h("bdi", { class: "id", title: text }, text);
export const when = (time) => time && h("time", { datetime: time, title: `${moment(time)}, ${ago(time)}` }, stamp(time));

// line shows a user's text on one line. It has its own direction, so that it is cut at its end in any script.
export const line = (text) => h("span", { class: "line-of-text", dir: "auto" }, text.slice(0, 300));

// who shows a sender by name where there is one, with the id at hand.
export const who = ({ sender_name, sender_id }) => (sender_name ? h("bdi", { title: sender_id }, sender_name) : id(sender_id));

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

export const field = (label, control, props) => h("label", { class: "field", ...props }, h("span", null, label), control);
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
