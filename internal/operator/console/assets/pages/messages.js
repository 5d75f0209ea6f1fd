import { rows } from "../api.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, statusTab } from "../filters.js";
import { address, moment, words } from "../format.js";
import { underWay } from "../health.js";
import { list } from "../list.js";
import { badge, drawer, empty, facts, header, id, muted, notice, prose, tabs, toneOf, when } from "../parts.js";
import { href } from "../state.js";
import { deliverySteps, finished, stageSteps, timeline } from "./timeline.js";

async function readTrace(ref, signal) {
  // Asking first for an outcome that is final spares a search of all the runs that wait.
  const settled = await rows("trace", { ids: [ref], status: ["done", "drop", "handled"] }, signal);
  const traces = settled.length ? settled : await rows("trace", { ids: [ref] }, signal);
  const trace = traces.find((one) => !finished(one)) ?? traces[0]; // a retry that is under way is newer than the outcome
  return trace && { trace, deliveries: trace.deliveries ? await rows("outbox.list", { ids: trace.deliveries }, signal) : [] };
}

function traceView({ trace, deliveries }) {
  const { channel, account } = trace;
  const link = (page, values, text) => text && h("a", { href: href(page, values) }, id(text));
  const missing = (trace.deliveries?.length ?? 0) - deliveries.length;
  return [
    h("p", { class: "verdict" }, badge(trace.event), h("strong", null, words(trace.reason)),
      [...new Set(deliveries.map(({ status }) => status))].map((status) => badge("reply " + status, toneOf(status))), muted(moment(trace.time))),
    trace.preview && h("blockquote", { dir: "auto" }, trace.preview),
    trace.error && notice("bad", h("bdi", null, trace.error)),
    trace.hint && notice("info", prose(trace.hint), trace.event === "error" && h("a", { class: "button", href: href("quarantine", { ref: trace.ref }) }, "Retry")),
    h("h3", null, "Timeline"),
    timeline([...stageSteps(trace), ...deliveries.flatMap((delivery) => deliverySteps(delivery, { linked: true }))]),
    missing > 0 && notice("plain", "A reply has no row in the outbox: admission rejected it, or its retention has ended."),
    h("h3", null, "Details"),
    facts({
      Account: address(trace),
      "Message id": id(trace.message_id),
      Sender: link("messages", { channel, account, sender: trace.sender_id }, trace.sender_id),
      Conversation: link("messages", { channel, account, conversation: trace.conversation_id }, trace.conversation_id),
      Admission: words(trace.admission),
      Agent: trace.agent,
      Session: link("sessions", { open: trace.session_key }, trace.session_key),
      "Merged into": link("messages", { open: trace.merged_into }, trace.merged_into),
      Ref: id(trace.ref),
    }),
  ];
}

export function messagesPage(signal) {
  const traces = list(signal, {
    op: "trace", request: { ...filterFromURL(), newest_first: true }, keyOf: (trace) => trace.ref, opens: true,
    columns: [
      ["Outcome", (trace) => badge(trace.event), "status"],
      ["Message", (trace) => (trace.preview ? h("bdi", null, trace.preview) : muted(trace.message_id ?? "no text")), "wide"],
      ["Reason", (trace) => words(trace.reason), "mid"],
      ["Account", address, "mid"],
      ["Sender", (trace) => id(trace.sender_id), "mid"],
      ["When", (trace) => when(trace.time), "slim number"],
    ],
    nothing: empty("No messages", "Each event that a connector publishes is listed here with its outcome. To send one yourself, run `chatweir publish`."),
  });
  const details = drawer(signal, {
    title: "Message", get: readTrace, view: traceView,
    every: (value) => value && (!finished(value.trace) || value.deliveries.some(({ status }) => underWay.includes(status))) && 1000,
    missing: "No trace has this ref. It may still be on its way through the first stages, or be older than `retention.traces`.",
  });
  return () => [
    header("Messages", "What became of each event, and why."),
    tabs("Outcome", [
      statusTab("All", []), statusTab("Under way", ["waiting", "running"]), statusTab("Done", ["done"]),
      statusTab("Dropped", ["drop"]), statusTab("Handled", ["handled"]), statusTab("Errors", ["error"]),
    ]),
    filterBar("message_id", "sender", "conversation", "ref", "channel", "account", "reason", "since"),
    traces(),
    details(),
  ];
}
