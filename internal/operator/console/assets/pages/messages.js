import { rows } from "../api.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, offer, statusTab } from "../filters.js";
import { address, moment, words } from "../format.js";
import { standing, underWay, waits } from "../health.js";
import { list } from "../list.js";
import { badge, drawer, empty, facts, header, id, line, muted, notice, prose, tabs, toneOf, when, who } from "../parts.js";
import { href, now } from "../state.js";
import { deliverySteps, finished, stageSteps, timeline, tokens } from "./timeline.js";

const commonReasons = [
  "missing_mention", "dm_denied", "group_denied", "sender_denied", "pairing_required", "rate_limited", "over_budget", "paused",
  "duplicate", "stale", "merged", "silent", "agent_error", "invalid",
];

const isDenied = (delivery) => delivery.reason === "admission_rejected";

// outcome says what the person in the chat saw of an event. "Done" is green only if every reply reached them.
function outcome(trace, deliveries) {
  const unseen = (tone, why) => ({ label: "nothing seen", tone, why });
  if (trace.event !== "done") return { label: trace.event, tone: toneOf(trace.event), why: trace.reason };
  if (trace.admission === "observe_only") return unseen("plain", "observe_only");
  if (!trace.deliveries?.length) return unseen("plain", trace.reason ?? "no reply");

  const short = deliveries.find((delivery) => standing(delivery) !== "sent");
  if (!short && deliveries.length < trace.deliveries.length) {
    const justMade = now() - Date.parse(trace.time) < 60000; // the outbox reads the log at its own pace
    return justMade ? { label: "not seen yet", tone: "info", why: "reply queued" } : { label: "done", tone: "plain", why: "its replies are no longer kept" };
  }
  if (!short) return { label: "done", tone: "good", why: trace.reason };
  const why = waits[short.waits_for] ?? "reply " + (isDenied(short) ? "denied" : standing(short));
  if (short.seen === "perhaps") return { label: "maybe seen", tone: "warn", why };
  if (deliveries.some(({ seen }) => seen === "all" || seen === "part")) return { label: "partly seen", tone: "warn", why };
  if ([...underWay, "held"].includes(short.status)) return { label: "not seen yet", tone: short.waits_for ? "warn" : "info", why };
  return unseen(standing(short) === "failed" ? "bad" : "warn", why);
}

async function addOutcomes(traces, signal) {
  const ids = traces.flatMap((trace) => trace.deliveries ?? []);
  const deliveries = ids.length ? await rows("outbox.list", { ids }, signal, ids.length) : [];
  for (const trace of traces) trace.outcome = outcome(trace, deliveries.filter(({ id }) => trace.deliveries?.includes(id)));
}

async function readTrace(ref, signal) {
  // Asking first for an outcome that is final spares a search of all the runs that wait.
  const settled = await rows("trace", { ids: [ref], status: ["done", "drop", "handled"] }, signal);
  const traces = settled.length ? settled : await rows("trace", { ids: [ref] }, signal);
  const trace = traces.find((one) => !finished(one)) ?? traces[0]; // a retry that is under way is newer than the outcome
  return trace && { trace, deliveries: trace.deliveries ? await rows("outbox.list", { ids: trace.deliveries }, signal) : [] };
}

function traceView({ trace, deliveries }) {
  const account = address(trace);
  const { label, tone, why } = outcome(trace, deliveries);
  const link = (page, values, text) => text && h("a", { href: href(page, values) }, id(text));
  return [
    h("p", { class: "verdict" }, badge(label, tone), h("strong", null, words(why ?? (deliveries.length ? "reply sent" : ""))), muted(moment(trace.time))),
    trace.preview && h("blockquote", { dir: "auto" }, trace.preview),
    trace.error && notice("bad", h("bdi", null, trace.error)),
    trace.hint && notice("info", prose(trace.hint), trace.quarantined && h("a", { class: "button", href: href("quarantine", { open: trace.ref }) }, "Retry")),
    h("h3", null, "Timeline"),
    timeline([...stageSteps(trace), ...deliveries.flatMap((delivery) => deliverySteps(delivery, { linked: true }))]),
    deliveries.some(isDenied) && notice("warn", prose("The reply was refused by `delivery.enabled`, `delivery.deny_to` or `chatweir outbox deny`.")),
    h("h3", null, "Details"),
    facts({
      Account: address(trace),
      "Message id": id(trace.message_id),
      Sender: trace.sender_id && [trace.sender_name && [who(trace), " "], link("messages", { account, sender: trace.sender_id }, trace.sender_id)],
      Conversation: link("messages", { account, conversation: trace.conversation_id }, trace.conversation_id),
      Admission: words(trace.admission),
      Agent: trace.answered_by ? `${trace.answered_by}, in place of ${trace.agent}` : trace.agent,
      Attempts: trace.attempts > 1 && trace.attempts,
      Tokens: tokens(trace.usage),
      Session: link("inbox", { view: "all", open: trace.session_key }, trace.session_key),
      "Merged into": link("messages", { open: trace.merged_into }, trace.merged_into),
      Ref: id(trace.ref),
    }),
  ];
}

export function messagesPage(signal) {
  offer("reason", commonReasons);
  const traces = list(signal, {
    op: "trace", request: { ...filterFromURL(), newest_first: true }, keyOf: (trace) => trace.ref, opens: true, complete: addOutcomes,
    columns: [
      ["Outcome", ({ outcome }) => badge(outcome.label, outcome.tone), "status"],
      ["Message", (trace) => (trace.preview ? line(trace.preview) : muted(trace.message_id ?? "no text")), "wide"],
      ["Reason", ({ outcome }) => words(outcome.why), "mid"],
      ["Account", address, "mid"],
      ["Sender", who, "mid"],
      ["When", (trace) => when(trace.time), "time number"],
    ],
    nothing: empty("No messages", "Each event that a connector publishes is listed here with its outcome. To send one yourself, run `chatweir publish`."),
  });
  const details = drawer(signal, {
    title: "Message", get: readTrace, view: traceView,
    every: (value) => (value && (!finished(value.trace) || value.deliveries.some(({ status }) => underWay.includes(status))) ? 1000 : 3000),
    missing: "No trace has this ref. It may still be on its way through the first stages, or be older than `retention.traces`.",
  });
  return () => [
    header("Messages", "What became of each event, and why."),
    tabs("Outcome", [
      statusTab("All", []), statusTab("Under way", ["waiting", "running"]), statusTab("Done", ["done"]),
      statusTab("Dropped", ["drop"]), statusTab("Handled", ["handled"]), statusTab("Errors", ["error"]),
    ]),
    filterBar("search", "message_id", "sender", "account", "reason", "since", "until"),
    traces(),
    details(),
  ];
}
