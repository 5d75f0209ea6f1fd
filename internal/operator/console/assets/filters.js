// Filters live in the URL, under the names that the API gives them. They take values as the screen shows them.

import { h, submitted } from "./dom.js";
import { address, words } from "./format.js";
import { field } from "./parts.js";
import { app, go, here, params, phone } from "./state.js";
import { readTime, showTime } from "./times.js";

const labels = {
  search: "Name or text", message_id: "Message id", sender: "Sender id", conversation: "Conversation id", ref: "Ref",
  channel: "Channel", account: "Account", to: "To", reason: "Reason", code: "Code", stage: "Ended in", assignee: "Assignee",
  without: "Has no", since: "From", until: "Until",
};
const isTime = (name) => name === "since" || name === "until";
const mostOffered = 200;

// offered holds, by filter, the values that its field suggests. A page adds those that its rows show.
const offered = { reason: new Set(), code: new Set() };

export function offer(name, values) {
  for (const value of values) if (value && offered[name].size < mostOffered) offered[name].add(value);
}

export const forgetOffers = () => Object.values(offered).forEach((values) => values.clear());

function suggestions(name) {
  const accounts = () => [...app.info.accounts, ...(app.health.value?.accounts ?? [])];
  switch (name) {
    case "account": return accounts().filter(({ account }) => account !== "*").map(address);
    case "channel": return accounts().map(({ channel }) => channel);
    case "assignee": return app.info.people;
    case "reason": return [...offered.reason].map(words).sort();
    case "code": return [...offered.code].sort();
    case "since": return ["15m", "1h", "24h", "7d"];
    default: return [];
  }
}

// filterProblem says what is wrong with the URL's filters, if anything. A list then shows no rows, rather than too many.
export function filterProblem() {
  const wrong = ["since", "until"].map((name) => params().get(name)).find((text) => text && !readTime(text));
  return wrong && `“${wrong}” is not a time. Write one such as 14:05 or 2026-01-31 14:05, or a span such as 90m or 7d.`;
}

// filterFromURL returns the filter of an op request.
export function filterFromURL() {
  const query = params();
  const filter = query.has("status") ? { status: query.getAll("status") } : {};
  for (const name of Object.keys(labels)) {
    const value = query.get(name)?.trim();
    if (!value) continue;
    if (isTime(name)) filter[name] = readTime(value, name === "until");
    else filter[name] = name === "without" ? query.getAll(name).flatMap((one) => one.split(/[ ,]+/)) : value;
  }
  return filter;
}

// inScope reports whether an account passes the channel and the account of a filter.
export function inScope(filter, row) {
  const allows = (name) => !filter[name] || [row[name], address(row)].includes(filter[name].toLowerCase());
  return allows("channel") && allows("account");
}

export const narrowed = () => Object.keys(labels).some((name) => params().has(name));
export const withoutFilters = () => here(Object.fromEntries(Object.keys(labels).map((name) => [name, null])));

// statusTab is an item for tabs() that selects some statuses, or with none all.
export const statusTab = (label, statuses, n) =>
  [label, here({ status: statuses, open: null }), String(params().getAll("status").sort()) === String([...statuses].sort()), n];

function shownValue(name) {
  const value = params().getAll(name).join(", ");
  if (isTime(name)) return showTime(value, name === "until");
  return name === "reason" ? words(value) : value;
}

// A clock time goes into the URL as an instant, so that the link means the same tomorrow and in another time zone.
function valueForURL(name, typed) {
  if (typed === shownValue(name)) return params().getAll(name);
  return isTime(name) && /[:-]/.test(typed) ? (readTime(typed, name === "until") ?? typed) : typed;
}

function control(name) {
  const known = [...new Set(suggestions(name))].slice(0, mostOffered);
  const placeholder = { since: "14:05 or 2h", until: "now" }[name];
  return [
    h("input", { name, value: shownValue(name), placeholder, list: known.length > 0 && "known-" + name, dir: "auto", autocomplete: "off", autocapitalize: "off", spellcheck: "false" }),
    known.length > 0 && h("datalist", { id: "known-" + name }, known.map((value) => h("option", { value }))),
  ];
}

// filterBar has a field for each name, and for any other filter that the URL holds. On a phone it starts folded.
export function filterBar(...names) {
  const shown = [...new Set([...names, ...Object.keys(labels).filter((name) => params().has(name))])];
  const apply = (fields) => go(here({ ...Object.fromEntries(shown.map((name) => [name, valueForURL(name, fields[name].trim())])), open: null }));
  return h("details", { class: "filters", open: narrowed() || !phone.matches },
    h("summary", null, "Search and filter"),
    h("form", { role: "search", onsubmit: submitted(apply) },
      shown.map((name) => field(labels[name], control(name), { key: name, class: "field " + name })),
      h("div", { key: "tools", class: "tools" },
        h("button", null, "Search"),
        narrowed() && h("a", { class: "button quiet", href: withoutFilters() }, "Clear"))));
}
