import { rows } from "../api.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, statusTab } from "../filters.js";
import { address, count, moment, short, words } from "../format.js";
import { failed, needPerson, total, troubled, underWay } from "../health.js";
import { list, table } from "../list.js";
import { action, badge, button, card, drawer, empty, facts, header, id, muted, notice, problem, tabs, when } from "../parts.js";
import { app, changed, draw, href, load, now } from "../state.js";
import { cancelReplay, deliveryActions, replay, setPaused } from "./outbox-changes.js";
import { deliverySteps, timeline } from "./timeline.js";

const fewCauses = 4;
const mostCauses = 200;

const advice = {
  unknown: "The connector could not tell whether this reached the chat. Look there, then resolve it.",
  partial_failed: "Some of this is visible in the chat. A replay goes on from the first part that has no receipt.",
  held_by_hook: "A hook asked for a person to read this before it is sent.",
  account_removed: "Its account is not in the config. It goes on when the account is back.",
};

function deliveryView(d) {
  const link = (page, key, text) => key && h("a", { href: href(page, { open: key }) }, id(text ?? key));
  const hint = advice[d.status] ?? (d.status === "held" && advice[d.reason]);
  const actions = deliveryActions({ ids: [d.id] }, [d]);
  return [
    h("p", { class: "verdict" }, badge(d.status), h("strong", null, words(d.reason)), id(d.code), muted(moment(d.updated_at))),
    d.text && h("blockquote", { dir: "auto" }, d.text),
    d.error && notice("bad", h("bdi", null, d.error)),
    hint && notice("info", hint),
    actions && h("div", { class: "tools" }, actions),
    h("h3", null, "Attempts and receipt"),
    timeline(deliverySteps(d)),
    h("h3", null, "Details"),
    facts({
      Account: address(d), To: id(d.to), Thread: id(d.thread_id),
      Media: d.media?.map((media) => h("div", null, media.kind, " ", id(media.url ?? media.path))),
      Answers: link("messages", d.ref, d.message_id), Session: link("sessions", d.session_key),
      Parts: d.parts > 1 && d.parts, Created: moment(d.created_at),
      Expires: [...underWay, "held"].includes(d.status) && when(d.expires_at), Id: id(d.id),
    }),
  ];
}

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
        ["failed", "cancelled", "queued", "waiting"].map((name) => job[name] > 0 && `· ${count(job[name])} ${name} `),
        job.rate > 0 && `· ${short(job.rate)}/s `, job.actor && `· ${job.actor} `, "· ", when(job.created_at))),
      h("progress", { class: job.failed > 0 && "warn", max: job.total, value: job.sent + job.failed, "aria-label": "Progress of the replay" })),
    job.status === "running" && action("Cancel replay…", () => cancelReplay(job.id), "danger"));
  return () => resource.value?.length > 0 && card("Replays", null, h("ul", { class: "jobs" }, resource.value.map(view)));
}

// causes asks only by what the outbox keeps counters for, so that it never has to scan.
function causes(signal, { status, channel, account, reason, code, ...others }) {
  const wanted = troubled.filter((one) => !status || status.includes(one));
  if (!wanted.length) return () => null;
  const resource = load(signal, (signal) => rows("outbox.causes", { status: wanted, channel, account, reason, code }, signal, 5000), () => 5000);
  const filterOf = (c) => ({ status: [c.status], channel: c.channel, account: c.account, reason: c.reason, code: c.code });
  const title = ["Failures by cause", Object.keys(others).length > 0 && muted(` · not narrowed by ${Object.keys(others).map(words).join(", ")}`)];
  let unfolded = false;
  const fold = () => {
    unfolded = !unfolded;
    draw();
  };
  return () => {
    const all = resource.value?.toSorted((a, b) => b.count - a.count).slice(0, mostCauses) ?? [];
    if (resource.error) return !app.health.error && problem(resource.error, resource.refresh);
    return all.length > 0 && card(title, all.length > fewCauses && button(unfolded ? "Show fewer" : `Show ${all.length}`, fold, { class: "quiet" }),
      table([
        ["Status", (c) => badge(c.status), "status"],
        ["Cause", (c) => h("a", { href: href("outbox", filterOf(c)) }, words(c.reason ?? c.status), " ", id(c.code)), "wide"],
        ["Account", address, "mid"],
        ["Deliveries", (c) => h("strong", null, count(c.count)), "slim number"],
        ["", (c) => action("Replay…", () => replay(filterOf(c))), "mid do"],
      ], unfolded ? all : all.slice(0, fewCauses)));
  };
}

export function outboxPage(signal) {
  const filter = filterFromURL();
  const scope = { channel: filter.channel, account: filter.account };
  const deliveries = list(signal, {
    op: "outbox.list", request: { ...filter, newest_first: true }, keyOf: (d) => d.id, opens: true, actions: deliveryActions,
    columns: [
      ["Status", (d) => badge(d.status), "status"],
      ["Text", (d) => (d.text ? h("bdi", null, d.text.slice(0, 300)) : muted(d.media ? "media" : "no text")), "wide"],
      ["Cause", (d) => (d.code ? id(d.code) : words(d.reason)), "mid"],
      ["Account", address, "mid"],
      ["To", (d) => id(d.to), "mid"],
      ["Changed", (d) => when(d.updated_at), "slim number"],
    ],
    nothing: filter.status ? empty("None right now", "No delivery has this status.", h("a", { class: "button", href: href("outbox") }, "Show all deliveries"))
      : empty("No deliveries", "Each reply is listed here with its attempts and its receipt. To send one yourself, run `chatweir send`."),
  });
  const details = drawer(signal, {
    title: "Delivery", view: deliveryView, every: (d) => d && (underWay.includes(d.status) ? 1000 : 3000),
    get: async (key, signal) => (await rows("outbox.list", { ids: [key] }, signal))[0] ?? null,
    missing: "No delivery has this id. One that has settled is removed after `retention.settled`.",
  });
  const [replays, failures] = [jobs(signal), causes(signal, filter)];

  return () => {
    const inScope = (a) => ["channel", "account"].every((name) => !scope[name] || a[name] === scope[name].toLowerCase());
    const accounts = app.health.value?.accounts.filter(inScope) ?? [];
    const paused = accounts.filter((a) => a.paused);
    const tab = (label, statuses) => {
      const n = accounts.reduce((sum, a) => sum + total(a, statuses), 0);
      return statusTab(label, statuses, n > 0 && short(n));
    };
    return [
      header("Outbox", "Each reply, with its attempts and its receipt.",
        (paused.length === 0 || paused.length < accounts.length) && action("Pause sending…", () => setPaused(scope, true))),
      paused.length > 0 && notice("warn",
        `Sending is paused on ${paused.slice(0, 3).map(address).join(", ")}${paused.length > 3 ? ` and ${count(paused.length - 3)} more` : ""}.`,
        action("Resume…", () => setPaused(scope, false))),
      tabs("Status", [
        tab("All", []), tab("Need a person", needPerson), tab("Failed", failed), tab("Unknown", ["unknown"]), tab("Held", ["held"]),
        tab("Under way", underWay), tab("Sent", ["sent"]), tab("Cancelled or suppressed", ["cancelled", "suppressed"]),
      ]),
      filterBar("channel", "account", "to", "reason", "code", "message_id", "since"),
      replays(),
      failures(),
      deliveries(),
      details(),
    ];
  };
}
