// The overview's flow and charts. Each count links to the rows that it counts.

import { call, op } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, short, words } from "../format.js";
import { total, underWay } from "../health.js";
import { button, muted, toneOf } from "../parts.js";
import { draw, href } from "../state.js";
import { justBefore } from "../times.js";

const fewReasons = 3;
const mostRecounted = 8;

const span = ({ from, to }) => ({ since: from, until: justBefore(to) });

// rowsOf names the rows behind one reason of a stage.
function rowsOf(activity, stage, { event, reason }) {
  const filter = { status: [event], reason: reason || undefined, without: reason ? undefined : ["reason"], ...span(activity) };
  return stage === "outbox" ? filter : { ...filter, stage };
}

// recount replaces a count of stage events by that of its rows, if one page holds them.
// The two differ once a failure has been replayed, resolved or retried.
async function recount(activity, stage, counted, signal) {
  const page = await op(stage === "outbox" ? "outbox.list" : "trace", rowsOf(activity, stage, counted), signal);
  if (!page.next && !page.unreachable) counted.count = page.rows.length;
}

export async function readActivity(seconds, signal) {
  const activity = await call("GET", "activity?window=" + seconds, { signal });
  const mayChange = activity.stages.flatMap(({ stage, reasons }) =>
    reasons.filter((one) => (stage === "outbox" || one.event === "error") && one.count < 500).map((one) => [stage, one]));
  const counted = mayChange.slice(0, mostRecounted).map(([stage, one]) => ({ stage, one, before: one.count }));
  await Promise.allSettled(counted.map(({ stage, one }) => recount(activity, stage, one, signal)));
  activity.retried = counted.reduce((n, { stage, one, before }) => n + (stage === "outbox" ? 0 : before - one.count), 0);
  for (const stage of activity.stages) stage.reasons = stage.reasons.filter((one) => one.count > 0);
  return activity;
}

// flow returns a view of the stages, from an activity and the service's health.
export function flow() {
  const unfolded = new Set();
  const unfold = (stage) => {
    unfolded.add(stage);
    draw();
  };
  return (activity, health) => {
    const queues = health ? { outbox: total(health, underWay), dispatch: [...health.agents.values()].reduce((n, agent) => n + agent.waiting, 0) } : {};
    const reasonLink = (stage, one) => h("a", {
      key: one.event + one.reason, class: toneOf(one.event), title: `${count(one.count)} ${words(one.event)} in this window`,
      href: href(stage === "outbox" ? "outbox" : "messages", rowsOf(activity, stage, one)),
    }, h("strong", null, short(one.count)), " ", words(one.reason || one.event));

    return h("ol", { class: "flow" }, activity.stages.map(({ stage, rate, total: events, reasons }) => {
      const lag = health?.lag[stage];
      const shown = unfolded.has(stage) ? reasons : reasons.slice(0, fewReasons);
      return h("li", { class: rate > 0 && "moving", "data-stage": stage },
        h("span", { class: "track", "aria-hidden": "true" }),
        h("h3", null, stage),
        h("p", { class: "rate", title: `${count(events)} in this window` }, events < 1e5 ? count(events) : short(events)),
        h("p", { class: "lag" + (lag > 100 ? " behind" : "") },
          rate >= 1 && h("span", null, `${short(rate)} a second`),
          h("span", { title: "How many messages of the log before this stage it has yet to read" }, `lag ${lag === undefined ? "–" : short(lag)}`),
          queues[stage] > 0 && h("span", null, `${short(queues[stage])} waiting`)),
        h("div", { class: "reasons" },
          shown.map((one) => reasonLink(stage, one)),
          shown.length < reasons.length && button(muted(`${reasons.length - shown.length} more`), () => unfold(stage), { key: "more", class: "quiet" })));
    }));
  };
}

export function charts(seconds) {
  const counts = (label, name, tone, page, status) => ({
    label, tone, filled: name === "received", value: (point) => point[name],
    summary: (activity) => Math.max(0, activity.points.reduce((n, point) => n + point[name], name === "error" ? -activity.retried : 0)),
    // A message that was received in the window may end after it.
    link: (activity) => href(page, name === "received" ? { since: activity.from } : { status, ...span(activity) }),
  });
  const percentile = (name, tone, filled) => ({ label: name, tone, filled, value: (point) => point.latency?.[name], summary: (activity) => activity.latency?.[name] });
  const step = Math.ceil(seconds / 60);
  const counted = { unit: `each point is ${step} s`, format: count, least: 2, nothing: "No events in this window" };
  return [
    chart({ ...counted, title: "Throughput", series: [counts("received", "received", "accent", "messages"), counts("sent", "sent", "violet", "outbox", "sent")] }),
    chart({
      title: "Latency", unit: "accepted to outcome", format: duration, least: 10, zeroIsData: true, nothing: counted.nothing,
      series: [percentile("p50", "accent", true), percentile("p95", "violet"), percentile("p99", "warn")],
    }),
    chart({
      ...counted, title: "Outcomes", stacked: true,
      series: [["done", "done", "good"], ["handled", "handled", "info"], ["dropped", "drop", "warn"], ["error", "error", "bad"]]
        .map(([label, event, tone]) => counts(label, event, tone, "messages", event)),
    }),
  ];
}
