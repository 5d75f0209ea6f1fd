import { rows } from "../api.js";
import { change } from "../change.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL } from "../filters.js";
import { address, moment } from "../format.js";
import { list } from "../list.js";
import { action, badge, drawer, empty, facts, header, id, muted, notice, when } from "../parts.js";
import { go, here, href } from "../state.js";

const noun = ["event", "events"];

function eventActions(request) {
  // The row is gone afterwards, and so is its drawer.
  const done = (past) => (what) => {
    go(here({ open: null }));
    return `${past} ${what}.`;
  };
  return [
    action("Retry…", () => change({
      op: "inbound.retry", title: "Retry", verb: "Retry", noun, request, done: done("Started"),
      explain: "Each event starts again at the stage where it failed. Unless the cause is mended, it comes back here.",
    }), "primary"),
    action("Discard…", () => change({
      op: "inbound.discard", title: "Discard", verb: "Discard", noun, request, done: done("Discarded"), danger: true,
      explain: "A discarded event can't be retried. Its trace stays.",
    }), "danger"),
  ];
}

const eventView = (e) => [
  h("p", { class: "verdict" }, badge(e.reason, "bad"), h("strong", null, "in " + e.stage), muted(moment(e.time))),
  notice("bad", h("bdi", null, e.error)),
  h("div", { class: "tools" }, eventActions({ ids: [e.ref] })),
  h("h3", null, "Details"),
  facts({
    Account: address(e), "Message id": id(e.message_id), Sender: id(e.sender_id), Conversation: id(e.conversation_id),
    Trace: h("a", { href: href("messages", { open: e.ref }) }, id(e.ref)),
  }),
];

export function quarantinePage(signal) {
  const events = list(signal, {
    op: "inbound.list", request: { ...filterFromURL(), newest_first: true }, keyOf: (e) => e.ref, opens: true, actions: eventActions,
    columns: [
      ["Reason", (e) => badge(e.reason, "bad"), "status"],
      ["Error", (e) => h("bdi", null, e.error), "wide"],
      ["Stage", (e) => e.stage, "slim"],
      ["Account", address, "mid"],
      ["Message id", (e) => id(e.message_id), "mid"],
      ["When", (e) => when(e.time), "slim number"],
    ],
    nothing: empty("Nothing is in quarantine", "Events that can't be read, and runs that fail for good, wait here until you retry or discard them."),
  });
  const details = drawer(signal, {
    title: "Quarantined event", view: eventView,
    get: async (ref, signal) => (await rows("inbound.list", { ids: [ref] }, signal))[0] ?? null,
    missing: "It has been retried or discarded. Its trace is under Messages.",
  });
  return () => [
    header("Quarantine", "Events that could not be read, and runs that failed."),
    filterBar("message_id", "sender", "channel", "account", "reason", "since"),
    events(),
    details(),
  ];
}
