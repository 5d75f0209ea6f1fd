import { rows } from "../api.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL } from "../filters.js";
import { address, count, moment, short, words } from "../format.js";
import { list } from "../list.js";
import { drawer, empty, facts, header, id, muted, when } from "../parts.js";
import { href } from "../state.js";

// rowLink leads to a row that an op changed.
function rowLink(op, row) {
  const [kind] = op.split(".");
  const account = row.account && address(row);
  if (["outbox.pause", "outbox.resume", "outbox.deny", "outbox.allow"].includes(op)) return href("outbox", { account, to: row.to });
  if (kind === "outbox") return href("outbox", { open: row.id });
  if (kind === "inbound") return href("messages", { open: row.id });
  if (kind === "sessions") return href("inbox", { view: "all", open: row.id });
  if (kind === "pairing") return href("messages", { account, sender: row.to });
  return kind === "replay" && href("outbox");
}

// A row is named by whom it concerns, since its id tells a reader nothing.
function rowView(op, row) {
  const name = row.to ? [id(row.to), row.account && [" on ", address(row)]] : id(row.id);
  const url = rowLink(op, row);
  return url ? h("a", { href: url, title: row.id }, name) : name;
}

const changedRows = (action) => action.rows ?? (action.ids ?? []).map((one) => ({ id: one }));

function filterText({ filter = {} }) {
  const shown = (name, value) => (name === "since" || name === "until" ? moment(value) : [value].flat().join(" or "));
  return Object.entries(filter).map(([name, value]) => `${words(name)} ${shown(name, value)}`).join(" · ");
}

function subject(action) {
  const first = changedRows(action).slice(0, 2);
  if (!first.length) return filterText(action) || muted("everything");
  const others = action.changed - first.length;
  return [first.map((row, i) => [i > 0 && ", ", rowView(action.op, row)]), others > 0 && muted(` and ${count(others)} more`)];
}

const optionsText = (action) => [
  action.as && `as ${action.as}`,
  action.rate > 0 && `${short(action.rate)} a second`,
  action.include_expired && "with expired ones",
  action.include_unknown && "with unknown ones",
  action.for && `for ${action.for}`,
  action.assign_to && `to ${action.assign_to}`,
  action.unassign && "to nobody",
  action.author && `as ${action.author}`,
].filter(Boolean).join(", ");

function actionView(action) {
  const listed = changedRows(action);
  return [
    h("p", { class: "verdict" }, h("strong", null, action.op), optionsText(action), muted(moment(action.time))),
    facts({
      By: h("bdi", null, action.actor), Changed: count(action.changed), "Left alone": action.skipped && count(action.skipped),
      Filter: filterText(action), Replay: id(action.job), Id: id(action.id),
    }),
    h("h3", null, action.changed > listed.length ? `The first ${listed.length} rows` : "Rows"),
    h("ul", { class: "rows" }, listed.map((row) => h("li", null, rowView(action.op, row), " ", muted(words(row.reason))))),
  ];
}

export function actionsPage(signal) {
  const actions = list(signal, {
    op: "actions.list", request: { ...filterFromURL(), newest_first: true }, keyOf: (a) => a.id, opens: true,
    columns: [
      ["Op", (a) => h("strong", null, a.op), "mid lead"],
      ["Applied to", subject, "wide"],
      ["Options", (a) => optionsText(a) && h("bdi", { title: optionsText(a) }, optionsText(a)), "long"],
      ["By", (a) => h("bdi", null, a.actor), "mid"],
      ["Changed", (a) => count(a.changed), "slim number"],
      ["When", (a) => when(a.time), "time number"],
    ],
    nothing: empty("No actions yet", "Each change that an operator makes, here or with the `chatweir` command, is recorded in the log and listed here."),
  });
  const details = drawer(signal, {
    title: "Action", view: actionView, missing: "No action has this id.",
    get: async (key, signal) => (await rows("actions.list", { ids: [key] }, signal))[0] ?? null,
  });
  return () => [header("Actions", "Who changed what, and when."), filterBar("since", "until"), actions(), details()];
}
