import { rows } from "../api.js";
import { change } from "../change.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL } from "../filters.js";
import { address, moment } from "../format.js";
import { list } from "../list.js";
import { action, badge, drawer, empty, facts, header, id, line, muted, notice, when, who } from "../parts.js";
import { go, here, href } from "../state.js";

const noun = ["event", "events"];

function eventActions(request) {
  // The row is gone afterwards, and so is its drawer.
  const done = (past) => (what) => {
    go(here({ open: null }), { replace: true });
    return `${past} ${what}.`;
  };
  return [
    action("Retry…", () => change({
      op: "inbound.retry", title: "Retry", verb: "Retry", noun, request, done: done("Started"),
      explain: "Each event starts again at the stage where it failed. Unless the cause is fixed, it comes back here.",
    }), "primary"),
    action("Discard…", () => change({
      op: "inbound.discard", title: "Discard", verb: "Discard", noun, request, done: done("Discarded"), danger: true,
      explain: "A discarded event can't be retried. Its trace stays.",
    }), "danger"),
  ];
}

const eventView = (e) => [
  h("p", { class: "verdict" }, badge(e.reason, "bad"), h("strong", null, "in " + e.stage), muted(moment(e.time))),
  e.preview && h("blockquote", { dir: "auto" }, e.preview),
  e.body && h("blockquote", { class: "id", dir: "ltr", "aria-label": "What was published" }, e.body),
  notice("bad", h("bdi", null, e.error)),
  h("div", { class: "tools" }, eventActions({ ids: [e.ref] })),
  h("h3", null, "Details"),
  facts({
    Account: address(e), "Message id": id(e.message_id), Sender: e.sender_id && [e.sender_name && [who(e), " "], id(e.sender_id)], Conversation: id(e.conversation_id),
    Trace: h("a", { href: href("messages", { open: e.ref }) }, id(e.ref)),
  }),
];

export function quarantinePage(signal) {
  const events = list(signal, {
    op: "inbound.list", request: { ...filterFromURL(), newest_first: true }, keyOf: (e) => e.ref, opens: true, actions: eventActions,
    columns: [
      ["Reason", (e) => badge(e.reason, "bad"), "status"],
      ["Message", (e) => (e.preview || e.body ? line(e.preview || e.body) : muted(e.message_id ?? "no text")), "wide"],
      ["Error", (e) => line(e.error), "wide"],
      ["Account", address, "mid"],
      ["Sender", who, "mid"],
      ["When", (e) => when(e.time), "time number"],
    ],
    nothing: empty("Nothing is in quarantine", "Events that can't be read, and runs that fail for good, wait here until you retry or discard them."),
  });
  const details = drawer(signal, {
    title: "Quarantined event", view: eventView, every: () => 3000,
    get: async (ref, signal) => (await rows("inbound.list", { ids: [ref] }, signal))[0] ?? null,
    missing: "It has been retried or discarded. Its trace is under Messages.",
  });
  return () => [
    header("Quarantine", "Events that could not be read, and runs that failed."),
    filterBar("search", "message_id", "sender", "account", "reason", "since", "until"),
    events(),
    details(),
  ];
}
