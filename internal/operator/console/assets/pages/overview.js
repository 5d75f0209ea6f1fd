import { h } from "../dom.js";
import { address, ago, bytes, clock, count, duration, plural, sentence, short, stamp } from "../format.js";
import { failed, needPerson, total, underWay } from "../health.js";
import { table } from "../list.js";
import { badge, card, empty, facts, header, icon, loaded, muted, prose, tabs } from "../parts.js";
import { app, href, load, now, params } from "../state.js";
import { charts, flow, readActivity } from "./activity.js";

const windows = { 60: "1 min", 300: "5 min", 900: "15 min" };
const mostAccounts = 8;

// concerns lists what needs a person, the most pressing first: each [tone, what, what to do, where].
function concerns(health) {
  const some = (rows, name) => rows.slice(0, 2).map(name).join(", ") + (rows.length > 2 ? ` and ${count(rows.length - 2)} more` : "");
  const accounts = (test, tone, noun, advice) => {
    const rows = health.accounts.filter(test);
    const waiting = rows.some((a) => total(a, underWay) > 0);
    const url = href("outbox", { status: waiting && underWay, account: rows.length === 1 && address(rows[0]) });
    return rows.length > 0 && [tone, plural(rows.length, noun), `${some(rows, address)}: ${advice(rows[0])}`, (waiting || rows[0].paused) && url];
  };
  const counted = (n, tone, noun, advice, url) => n > 0 && [tone, plural(n, noun), advice, url];
  const away = [...health.agents.values()].filter((agent) => agent.absent);
  const why = (row, who) => (row.away ? `${who} wait since ${stamp(row.away.since)}. ${sentence(row.away.cause)}` : `${who} wait until it answers.`);
  return [
    counted(health.unreachable.length, "bad", ["partition has no node", "partitions have no node"], "Its accounts wait. Run `chatweir doctor`."),
    health.partitions.some(({ disk }) => disk.intake_paused) && ["bad", "Intake is paused", "The store is at its budget. Raise `limits.disk`, or let the backlog drain."],
    away.length > 0 && counted(away.length, "bad", ["agent is away", "agents are away"], `${some(away, ({ agent }) => agent)}: ${why(away[0], "runs")}`,
      away.some(({ waiting }) => waiting > 0) && href("messages", { status: ["waiting", "running"] })),
    accounts((a) => a.away || a.absent, "bad", ["account is away", "accounts are away"], (a) => why(a, "replies")),
    accounts((a) => a.waiting_code && !a.away, "bad", ["account is refused", "accounts are refused"], (a) => `the platform answers ${a.waiting_code}.`),
    accounts((a) => a.receive_error, "bad", ["connector can't receive", "connectors can't receive"], (a) => `${a.receive_error}.`),
    counted(app.inbox.value?.needs_human, "warn", ["conversation needs a person", "conversations need a person"], "Read and answer.", href("inbox", { view: "waiting" })),
    counted(total(health, failed), "bad", ["failed delivery", "failed deliveries"], "Fix the cause, then replay.", href("outbox", { status: failed })),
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

function accountsCard({ accounts }) {
  const state = (a) => (a.receive_error ? "failing" : a.paused ? "paused" : a.away || a.absent ? "away" : a.waiting_code ? "waiting" : "ok");
  const weight = (a) => (state(a) !== "ok") * 1e12 + total(a, needPerson) * 1e6 + total(a, underWay);
  const link = (a, status, text) => h("a", { href: href("outbox", { account: address(a), status }) }, text);
  const number = (a, statuses) => (total(a, statuses) ? link(a, statuses, count(total(a, statuses))) : muted("0"));
  return card("Accounts", accounts.length > mostAccounts && muted(`the ${mostAccounts} busiest of ${count(accounts.length)}`), accounts.length
    ? table([
      ["Account", (a) => link(a, [], address(a)), "wide"],
      ["State", (a) => h("span", { title: a.away?.cause }, badge(state(a))), "slim"],
      ["Under way", (a) => number(a, underWay), "slim number"],
      ["Need a person", (a) => number(a, needPerson), "mid number"],
      ["Oldest", (a) => (a.oldest ? ago(a.oldest) : muted("–")), "time number"],
    ], accounts.toSorted((a, b) => weight(b) - weight(a)).slice(0, mostAccounts))
    : empty("No replies yet", "An account is listed once it has had a delivery."));
}

function agentsCard({ agents }, activity) {
  const tokens = ({ agent }) => {
    const used = activity?.tokens?.[agent];
    return used ? h("span", { title: `${count(used.input_tokens)} in and ${count(used.output_tokens)} out, in this window` }, short(used.input_tokens + used.output_tokens)) : muted("–");
  };
  return card("Agents", null, table([
    ["Agent", (a) => a.agent, "wide"],
    ["State", (a) => h("span", { title: a.away?.cause }, badge(a.absent ? "away" : "ok")), "tiny"],
    ["Running", (a) => count(a.running), "tiny number"],
    ["Waiting", (a) => count(a.waiting), "tiny number"],
    ["Tokens", tokens, "tiny number"],
  ], [...agents.values()]));
}

// storeCard shows the retention that holds now, which is shorter than the config's when rows have given way for lack of room.
function storeCard({ partitions }) {
  const sum = (name) => partitions.reduce((n, { disk }) => n + (disk[name] ?? 0), 0);
  const kept = (name, configured, key) => {
    const since = Math.max(0, ...partitions.map(({ disk }) => Date.parse(disk[name]) || 0));
    const gaveWay = since > now() - configured * 1000;
    return gaveWay ? h("span", { class: "gave-way" }, prose(`${duration(now() - since)}, since ${stamp(since)}. Older ones gave way to \`${key}\`.`)) : duration(configured * 1000);
  };
  const nodes = new Set(partitions.map(({ owner }) => owner)).size;
  const { raw, budget } = partitions[0]?.disk ?? {};
  return budget > 0 && card("Store", muted(plural(partitions.length, ["partition", "partitions"]), " on ", plural(nodes, ["node", "nodes"])),
    h("div", { class: "body" }, facts({
      Disk: `${bytes(raw + sum("logs") + sum("snapshots") + sum("state"))} of ${bytes(budget)}`,
      "History kept": kept("kept_since", app.info.settled_seconds, "limits.disk"),
      Files: sum("files") > 0 && `${count(sum("files"))}, in ${bytes(sum("media"))} of ${bytes(sum("media_budget"))}`,
      "Files kept": sum("files") > 0 && kept("media_kept_since", app.info.media_seconds, "limits.media"),
    })));
}

export function overviewPage(signal) {
  const seconds = Object.hasOwn(windows, params().get("window")) ? Number(params().get("window")) : 300;
  const activity = load(signal, (signal) => readActivity(seconds, signal), () => 1000);
  const [flowView, views] = [flow(), charts(seconds)];
  return () => {
    const health = app.health.value;
    const note = ({ from, to }) => (Date.parse(to) - Date.parse(from) < seconds * 1000 ? `counted since ${clock(from)}` : `events of the last ${windows[seconds]}`);
    return [
      header("Overview", "What needs a person, and how events flow.",
        tabs("Window", Object.entries(windows).map(([value, label]) => [label, href("", { window: value }), Number(value) === seconds]))),
      health && concernsView(health),
      h("div", { class: "stack" }, loaded(activity, (value) => [
        card("Flow", muted(note(value)), flowView(value, health)),
        h("div", { class: "charts" }, views.map((view) => view(value, seconds))),
      ])),
      health && h("div", { class: "pair" }, accountsCard(health), h("div", { class: "stack" }, agentsCard(health, activity.value), storeCard(health))),
    ];
  };
}
