import { call } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { address, ago, bytes, clock, count, duration, plural, short, words } from "../format.js";
import { failed, needPerson, total, underWay } from "../health.js";
import { table } from "../list.js";
import { badge, card, empty, header, icon, loaded, muted, prose, tabs, toneOf } from "../parts.js";
import { app, href, load, params } from "../state.js";

const windows = { 60: "1 min", 300: "5 min", 900: "15 min" };
const mostAccounts = 8;

// concerns lists what needs a person, the most pressing first: each [tone, what, what to do, where].
function concerns(health) {
  const some = (rows, name) => rows.slice(0, 2).map(name).join(", ") + (rows.length > 2 ? ` and ${count(rows.length - 2)} more` : "");
  const accounts = (test, tone, noun, advice) => {
    const rows = health.accounts.filter(test);
    const only = rows.length === 1 && { channel: rows[0].channel, account: rows[0].account };
    return rows.length > 0 && [tone, plural(rows.length, noun), `${some(rows, address)}: ${advice(rows[0])}`, href("outbox", { status: underWay, ...only })];
  };
  const counted = (n, tone, noun, advice, url) => n > 0 && [tone, plural(n, noun), advice, url];
  const absent = [...health.agents.values()].filter((agent) => agent.absent);
  return [
    counted(health.unreachable.length, "bad", ["partition has no node", "partitions have no node"], "Its accounts wait. Run `chatweir doctor`."),
    health.partitions.some(({ disk }) => disk.intake_paused) && ["bad", "Intake is paused", "The store is at its budget. Raise `limits.disk`, or let the backlog drain."],
    counted(absent.length, "bad", ["agent is absent", "agents are absent"], `${some(absent, ({ agent }) => agent)}: runs wait until it answers.`),
    accounts((a) => a.absent, "bad", ["connector is absent", "connectors are absent"], () => "replies wait until it answers."),
    accounts((a) => a.waiting_code, "bad", ["account is refused", "accounts are refused"], (a) => `the platform answers ${a.waiting_code}.`),
    accounts((a) => a.receive_error, "bad", ["connector can't receive", "connectors can't receive"], (a) => `${a.receive_error}.`),
    counted(total(health, failed), "bad", ["failed delivery", "failed deliveries"], "Mend the cause, then replay.", href("outbox", { status: failed })),
    counted(total(health, ["unknown"]), "warn", ["unknown delivery", "unknown deliveries"], "Look at the chat, then resolve.", href("outbox", { status: "unknown" })),
    counted(total(health, ["held"]), "warn", ["held reply", "held replies"], "Approve or cancel.", href("outbox", { status: "held" })),
    counted(health.failedEvents, "warn", ["quarantined event", "quarantined events"], "Retry or discard.", href("quarantine")),
    accounts((a) => a.paused, "warn", ["account is paused", "accounts are paused"], () => "nothing is sent."),
    counted(health.pendingPairings, "info", ["pairing request", "pairing requests"], "Approve or refuse.", href("pairings")),
  ].filter(Boolean);
}

function concernsView(health) {
  const all = concerns(health);
  return h("section", { class: "concerns", "aria-label": "Needs a person" }, all.length
    ? all.map(([tone, what, advice, url]) => h(url ? "a" : "div", { class: "concern " + tone, href: url }, h("strong", null, what), muted(prose(advice))))
    : h("div", { class: "concern good calm" }, icon("check"), h("strong", null, "Nothing needs a person")));
}

function flow(activity, health, seconds) {
  const since = seconds / 60 + "m";
  const queues = health ? { outbox: total(health, underWay), dispatch: [...health.agents.values()].reduce((n, agent) => n + agent.waiting, 0) } : {};
  const reason = (stage, { event, reason, count: n }) => {
    const url = stage === "outbox" ? href("outbox", { status: event, reason, since }) : href("messages", { status: event, reason, since });
    return h("a", { class: toneOf(event), href: url, title: `${count(n)} ${words(event)} in this window` }, h("strong", null, short(n)), " ", words(reason || event));
  };
  return h("ol", { class: "flow" }, activity.stages.map(({ stage, rate, reasons }) => {
    const lag = health?.lag[stage];
    const waiting = queues[stage];
    return h("li", { class: rate > 0 && "moving", "data-stage": stage },
      h("span", { class: "track", "aria-hidden": "true" }),
      h("h3", null, stage),
      h("p", { class: "rate" }, short(rate), muted("/s")),
      h("p", { class: "lag" + (lag > 100 ? " behind" : ""), title: "Lag is how many messages of the log before this stage it has yet to read" },
        `lag ${lag === undefined ? "–" : short(lag)}`, waiting !== undefined && h("span", null, `${short(waiting)} waiting`)),
      h("div", { class: "reasons" }, reasons.slice(0, 3).map((one) => reason(stage, one)),
        reasons.length > 3 && h("span", { class: "muted", title: reasons.slice(3).map((one) => `${one.count} ${words(one.reason)}`).join("\n") }, `${reasons.length - 3} more`)));
  }));
}

function charts() {
  const sum = (activity, name) => activity.points.reduce((n, point) => n + point[name], 0);
  const rate = (label, name, tone, filled) =>
    ({ label, tone, filled, value: (point) => point[name] / point.seconds, summary: (activity) => sum(activity, name) / Math.max(1, sum(activity, "seconds")) });
  const percentile = (name, tone, filled) => ({ label: name, tone, filled, value: (point) => point.latency?.[name], summary: (activity) => activity.latency?.[name] });
  const nothing = "No events in this window";
  return [
    chart({ title: "Throughput", unit: "per second", format: short, least: 1, nothing, series: [rate("received", "received", "accent", true), rate("sent", "sent", "violet")] }),
    chart({
      title: "Latency", unit: "accepted to outcome", format: duration, least: 10, nothing,
      series: [percentile("p50", "accent", true), percentile("p95", "violet"), percentile("p99", "warn")],
    }),
    chart({
      title: "Outcomes", unit: "per second", format: short, least: 1, nothing, stacked: true,
      series: [rate("done", "done", "good"), rate("handled", "handled", "info"), rate("dropped", "drop", "warn"), rate("error", "error", "bad")],
    }),
  ];
}

function accountsCard({ accounts }) {
  const state = (a) => (a.receive_error ? "failing" : a.paused ? "paused" : a.absent ? "absent" : a.waiting_code ? "waiting" : "ok");
  const weight = (a) => (state(a) !== "ok") * 1e12 + total(a, needPerson) * 1e6 + total(a, underWay);
  const link = (a, status, text) => h("a", { href: href("outbox", { channel: a.channel, account: a.account, status }) }, text);
  const number = (a, statuses) => (total(a, statuses) ? link(a, statuses, count(total(a, statuses))) : muted("0"));
  return card("Accounts", accounts.length > mostAccounts && muted(`the ${mostAccounts} busiest of ${count(accounts.length)}`), accounts.length
    ? table([
      ["Account", (a) => link(a, [], address(a)), "wide"],
      ["State", (a) => badge(state(a)), "slim"],
      ["Under way", (a) => number(a, underWay), "slim number"],
      ["Need a person", (a) => number(a, needPerson), "mid number"],
      ["Oldest", (a) => (a.oldest ? ago(a.oldest) : muted("–")), "slim number"],
    ], accounts.toSorted((a, b) => weight(b) - weight(a)).slice(0, mostAccounts))
    : empty("No replies yet", "An account is listed once it has had a delivery."));
}

function agentsCard({ agents, partitions }) {
  const used = partitions.reduce((n, { disk }) => n + disk.logs + disk.snapshots + disk.state, partitions[0]?.disk.raw ?? 0);
  const budget = partitions[0]?.disk.budget;
  return card("Agents", null,
    table([
      ["Agent", (a) => a.agent, "wide"],
      ["State", (a) => badge(a.absent ? "absent" : "ok"), "slim"],
      ["Running", (a) => count(a.running), "slim number"],
      ["Waiting", (a) => count(a.waiting), "slim number"],
    ], [...agents.values()]),
    budget > 0 && h("footer", null,
      muted(plural(partitions.length, ["partition", "partitions"]), " on ", plural(new Set(partitions.map(({ owner }) => owner)).size, ["node", "nodes"])),
      muted(`Disk: ${bytes(used)} of ${bytes(budget)}`)));
}

export function overviewPage(signal) {
  const seconds = Object.hasOwn(windows, params().get("window")) ? Number(params().get("window")) : 300;
  const activity = load(signal, (signal) => call("GET", "activity?window=" + seconds, { signal }), () => 1000);
  const views = charts();
  return () => {
    const health = app.health.value;
    const note = ({ from, to }) => (Date.parse(to) - Date.parse(from) < seconds * 1000 ? `counted since ${clock(from)}` : `reasons of the last ${windows[seconds]}`);
    return [
      header("Overview", "What needs a person, and how events flow.",
        tabs("Window", Object.entries(windows).map(([value, label]) => [label, href("", { window: value }), Number(value) === seconds]))),
      health && concernsView(health),
      h("div", { class: "stack" }, loaded(activity, (value) => [
        card("Flow", muted(note(value)), flow(value, health, seconds)),
        h("div", { class: "charts" }, views.map((view) => view(value, seconds))),
      ])),
      health && h("div", { class: "pair" }, accountsCard(health), agentsCard(health)),
    ];
  };
}
