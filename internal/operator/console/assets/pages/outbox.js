import { rows } from "../api.js";
import { h } from "../dom.js";
import { fileNames, filesView } from "../files.js";
import { filterBar, filterFromURL, filterProblem, inScope, offer, statusTab } from "../filters.js";
import { address, count, moment, short, stamp, words } from "../format.js";
import { failed, needPerson, total, troubled, underWay, waits } from "../health.js";
import { list, table } from "../list.js";
import { action, badge, button, card, drawer, empty, facts, header, id, line, muted, notice, problem, tabs, when } from "../parts.js";
import { app, changed, draw, href, load, now } from "../state.js";
import { cancelReplay, deliveryActions, replay, setPaused } from "./outbox-changes.js";
import { omissions, questionView } from "./questions.js";
import { deliverySteps, timeline } from "./timeline.js";

const fewCauses = 4;
const mostCauses = 200;

const advice = {
  unknown: "The connector could not tell whether this reached the chat. Look there, then resolve it.",
  partial_failed: "Some of this is visible in the chat. A replay goes on from the first part that has no receipt.",
  held_by_hook: "A hook asked for a person to read this before it is sent.",
  account_removed: "Its account is not in the config. It goes on when the account is back.",
};

// statusBadge also tells what the platform reported after it had taken a delivery.
function statusBadge({ status, reach }) {
  if (status !== "sent" || !reach) return badge(status);
  return reach.state === "failed" ? badge("failed later", "bad") : badge(reach.state);
}

function deliveryView(d) {
  const link = (page, key, text) => key && h("a", { href: href(page, { open: key }) }, id(text ?? key));
  const hint = advice[d.status] ?? (d.status === "held" && advice[d.reason]);
  const actions = deliveryActions({ ids: [d.id] }, [d]);
  return [
    h("p", { class: "verdict" }, statusBadge(d), h("strong", null, words(d.reason) || waits[d.waits_for]), id(d.code), muted(moment(d.updated_at))),
    d.text && h("blockquote", { dir: "auto" }, d.text),
    filesView(d, d.media),
    questionView(d.buttons, d.question),
    omissions(d) && notice("warn", omissions(d)),
    d.error && notice("bad", h("bdi", null, d.error)),
    hint && notice("info", hint),
    actions && h("div", { class: "tools" }, actions),
    h("h3", null, "Attempts and receipt"),
    timeline(deliverySteps(d)),
    h("h3", null, "Details"),
    facts({
      Account: address(d), To: id(d.to), Thread: id(d.thread_id),
      Author: d.author && h("bdi", null, d.author.name ?? d.author.kind), Reaction: d.react, Template: id(d.template?.name),
      Answers: link("messages", d.ref, d.message_id), Session: link("inbox", d.session_key),
      Parts: d.parts > 1 && d.parts, Created: moment(d.created_at),
      Expires: [...underWay, "held"].includes(d.status) && when(d.expires_at), Id: id(d.id),
    }),
  ];
}

const jobCounts = { failed: "failed", unknown: "unknown", left: "not replayed", cancelled: "cancelled", queued: "queued", waiting: "waiting" };

// jobs shows the replays that run or have just ended. Their progress reloads the page's rows.
function jobs(signal) {
  let progress;
  const resource = load(signal, async (signal) => {
    const all = await rows("replay.list", { newest_first: true }, signal, 500);
    const recent = all.filter((job) => job.status !== "running" && now() - Date.parse(job.updated_at) < 6e5);
    const shown = [...all.filter((job) => job.status === "running"), ...recent.slice(0, 2)];
    const before = progress;
    progress = JSON.stringify(shown.map((job) => [job.id, job.status]));
    if (before && before !== progress) setTimeout(changed);
    return shown;
  }, (shown) => (shown?.some((job) => job.status === "running") ? 1000 : 5000));

  const view = (job) => h("li", { key: job.id },
    badge(job.status),
    h("div", null,
      h("p", null, h("strong", null, `${count(job.sent)} of ${count(job.total)} sent`), " ", muted(
        Object.entries(jobCounts).map(([name, label]) => job[name] > 0 && `· ${count(job[name])} ${label} `),
        job.rate > 0 && `· ${short(job.rate)}/s `, job.actor && `· ${job.actor} `, "· ", when(job.created_at))),
      h("progress", { class: job.failed > 0 && "warn", max: job.total, value: job.sent + job.failed + (job.unknown ?? 0), "aria-label": "Progress of the replay" })),
    job.status === "running" && action("Cancel replay…", () => cancelReplay(job.id), "danger"));
  return () => resource.value?.length > 0 && card("Replays", null, h("ul", { class: "jobs" }, resource.value.map(view)));
}

// causes counts the failures that pass the page's filter. A row's link and its Replay cover exactly what it counts.
function causes(signal, filter) {
  const wanted = troubled.filter((one) => !filter.status || filter.status.includes(one));
  if (!wanted.length || filterProblem()) return () => null;
  const resource = load(signal, async (signal) => {
    const all = await rows("outbox.causes", { ...filter, status: wanted }, signal, 5000);
    for (const name of ["reason", "code"]) offer(name, all.map((cause) => cause[name]));
    return all;
  }, () => 2000);
  const filterOf = (cause) => {
    const without = ["reason", "code"].filter((name) => !cause[name]);
    const own = { status: [cause.status], channel: undefined, account: address(cause), reason: cause.reason, code: cause.code };
    return { ...filter, ...own, without: without.length ? without : undefined };
  };
  let unfolded = false;
  const fold = () => {
    unfolded = !unfolded;
    draw();
  };
  return () => {
    const all = resource.value?.toSorted((a, b) => b.count - a.count).slice(0, mostCauses) ?? [];
    if (resource.error) return !app.health.error && problem(resource.error, resource.refresh);
    return all.length > 0 && card("Failures by cause", all.length > fewCauses && button(unfolded ? "Show fewer" : `Show ${all.length}`, fold, { class: "quiet" }),
      table([
        ["Status", (c) => badge(c.status), "status"],
        ["Cause", (c) => h("a", { href: href("outbox", filterOf(c)) }, words(c.reason ?? c.status), " ", id(c.code)), "wide"],
        ["Account", address, "mid"],
        ["Deliveries", (c) => h("strong", null, count(c.count)), "slim number"],
        ["", (c) => action("Replay…", () => replay(filterOf(c))), "mid do"],
      ], unfolded ? all : all.slice(0, fewCauses), (c) => ({ key: JSON.stringify(filterOf(c)) })));
  };
}

export function outboxPage(signal) {
  const filter = filterFromURL();
  offer("reason", ["rejected", "retries_exhausted", "expired", "unconfirmed", "unsupported", "held_by_hook", "cancelled_by_hook", "resolved"]);
  const deliveries = list(signal, {
    op: "outbox.list", request: { ...filter, newest_first: true }, keyOf: (d) => d.id, opens: true, actions: deliveryActions,
    columns: [
      ["Status", statusBadge, "status"],
      ["Text", (d) => (d.text ? line(d.text) : muted(d.media ? line(fileNames(d.media)) : (d.react ?? d.template?.name ?? "no text"))), "wide"],
      ["Cause", (d) => (id(d.code ?? d.reach?.code) || words(d.reason) || waits[d.waits_for]), "mid"],
      ["Account", address, "mid"],
      ["To", (d) => id(d.to), "mid"],
      ["Changed", (d) => when(d.updated_at), "time number"],
    ],
    nothing: filter.status ? empty("None right now", "No delivery has this status.", h("a", { class: "button", href: href("outbox") }, "Show all deliveries"))
      : empty("No deliveries", "Each reply is listed here with its attempts and its receipt. To send one yourself, run `chatweir send`."),
  });
  const details = drawer(signal, {
    title: "Delivery", view: deliveryView, every: (d) => d && (underWay.includes(d.status) ? 1000 : 3000),
    get: async (key, signal) => (await rows("outbox.list", { ids: [key] }, signal))[0] ?? null,
    missing: "No delivery has this id. One that has settled is removed after `retention.settled`.",
  });
  // The tabs' counts are kept by account, so they are left out under any other filter.
  const countsHold = Object.keys(filter).every((name) => ["status", "channel", "account"].includes(name));
  const [replays, failures] = [jobs(signal), causes(signal, filter)];

  return () => {
    const accounts = app.health.value?.accounts.filter((a) => inScope(filter, a)) ?? [];
    const paused = accounts.filter((a) => a.paused);
    const tab = (label, statuses) => {
      const n = countsHold ? accounts.reduce((sum, a) => sum + total(a, statuses), 0) : 0;
      return statusTab(label, statuses, n > 0 && short(n));
    };
    return [
      header("Outbox", "Each reply, with its attempts and its receipt.",
        (paused.length === 0 || paused.length < accounts.length) && action("Pause sending…", () => setPaused(filter, true))),
      paused.length > 0 && notice("warn",
        `Sending is paused on ${paused.slice(0, 3).map(address).join(", ")}${paused.length > 3 ? ` and ${count(paused.length - 3)} more` : ""}.`,
        action("Resume…", () => setPaused(filter, false))),
      h("div", { class: "stack" }, accounts.filter((a) => a.away).slice(0, 3).map((a) =>
        notice("bad", [`${address(a)} has been away since ${stamp(a.away.since)}, and its replies wait: `, h("bdi", null, a.away.cause)]))),
      tabs("Status", [
        tab("All", []), tab("Need a person", needPerson), tab("Failed", failed), tab("Unknown", ["unknown"]), tab("Held", ["held"]),
        tab("Under way", underWay), tab("Sent", ["sent"]), tab("Cancelled or suppressed", ["cancelled", "suppressed"]),
      ]),
      filterBar("search", "account", "to", "reason", "code", "since", "until"),
      replays(),
      failures(),
      deliveries(),
      details(),
    ];
  };
}
