// Filters live in the URL, under the names that the API gives them.

import { h, submitted } from "./dom.js";
import { field, select } from "./parts.js";
import { app, draw, go, here, now, params } from "./state.js";

const labels = {
  message_id: "Message id", sender: "Sender id", conversation: "Conversation id", ref: "Ref",
  channel: "Channel", account: "Account", to: "To", reason: "Reason", code: "Code", since: "Since", until: "Until",
};
const spans = { "15m": "15 minutes ago", "1h": "1 hour ago", "24h": "24 hours ago", "7d": "7 days ago" };
const units = { s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

// toTime reads a span ago, such as 90m, and leaves all else for the API to read.
function toTime(text) {
  const [, n, unit] = /^(\d{1,4})([smhd])$/.exec(text) ?? [];
  return unit ? new Date(now() - n * units[unit]).toISOString() : text;
}

// filterFromURL returns the filter of an op request.
export function filterFromURL() {
  const query = params();
  const filter = query.has("status") ? { status: query.getAll("status") } : {};
  for (const name of Object.keys(labels)) {
    const value = query.get(name);
    if (value) filter[name] = name === "since" || name === "until" ? toTime(value) : value;
  }
  return filter;
}

export const narrowed = () => Object.keys(labels).some((name) => params().has(name));
export const withoutFilters = () => here(Object.fromEntries(Object.keys(labels).map((name) => [name, null])));

// statusTab is an item for tabs() that selects some statuses, or with none all.
export const statusTab = (label, statuses, n) =>
  [label, here({ status: statuses, open: null }), String(params().getAll("status").sort()) === String([...statuses].sort()), n];

function control(name) {
  const value = params().get(name) ?? "";
  if (name === "since") {
    const options = Object.entries({ "": "Any time", ...(value && { [value]: value }), ...spans });
    return select({ name, value, onchange: (event) => event.target.form.requestSubmit() }, options);
  }
  const known = (name === "channel" || name === "account") && new Set(app.info.accounts.map((account) => account[name]).filter((one) => one !== "*"));
  return [
    h("input", { name, value, list: known && "known-" + name, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }),
    known && h("datalist", { id: "known-" + name }, [...known].slice(0, 200).map((value) => h("option", { value }))),
  ];
}

const phone = matchMedia("(max-width: 720px)");
phone.addEventListener("change", draw);

// filterBar has a field for each name, and for any other filter that the URL holds. On a phone it starts folded.
export function filterBar(...names) {
  const shown = [...new Set([...names, ...Object.keys(labels).filter((name) => params().has(name))])];
  const apply = (fields) => go(here({ ...Object.fromEntries(shown.map((name) => [name, fields[name].trim()])), open: null }));
  return h("details", { class: "filters", open: narrowed() || !phone.matches },
    h("summary", null, "Search and filter"),
    h("form", { role: "search", onsubmit: submitted(apply) },
      shown.map((name) => field(labels[name], control(name))),
      h("div", { class: "tools" }, h("button", null, "Search"), narrowed() && h("a", { class: "button quiet", href: withoutFilters() }, "Clear"))));
}
