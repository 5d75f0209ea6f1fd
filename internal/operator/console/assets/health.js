// The op status, added up over the partitions.

import { pages } from "./api.js";

export async function readHealth(signal) {
  const health = {
    partitions: [], unreachable: [], accounts: [], agents: new Map(), lag: {}, deliveries: {},
    failedEvents: 0, pendingPairings: 0,
  };
  for await (const page of pages("status", {}, signal)) {
    health.partitions.push(...page.rows);
    health.unreachable.push(...(page.unreachable ?? []));
  }
  for (const partition of health.partitions) {
    health.failedEvents += partition.failed_events;
    health.pendingPairings += partition.pending_pairings;
    for (const { stage, lag } of partition.stages ?? []) health.lag[stage] = (health.lag[stage] ?? 0) + lag;
    for (const { agent, running, waiting, absent, away } of partition.agents ?? []) {
      const sum = health.agents.get(agent) ?? { agent, running: 0, waiting: 0 };
      health.agents.set(agent, { agent, running: sum.running + running, waiting: sum.waiting + waiting, absent: sum.absent || absent, away: sum.away ?? away });
    }
    for (const account of partition.accounts ?? []) {
      health.accounts.push(account);
      for (const [status, n] of Object.entries(account.deliveries ?? {})) health.deliveries[status] = (health.deliveries[status] ?? 0) + n;
    }
  }
  return health;
}

export const underWay = ["queued", "sending", "retrying"];
export const failed = ["failed", "partial_failed"];
export const troubled = [...failed, "unknown"];
export const needPerson = [...troubled, "held"];

// standing is a delivery's status for filters and actions, which take one that the platform later reported as undelivered for failed.
export const standing = ({ status, reason }) => (status === "sent" && reason === "undelivered" ? "failed" : status);

// waits says in words what a delivery's waits_for means.
export const waits = { resume: "sending is paused", account: "the account is away", approval: "held for approval", hook: "waiting for a hook", time: "due later" };

// total counts the deliveries of some statuses, in the whole health or in one account.
export const total = (holder, statuses) => statuses.reduce((sum, status) => sum + (holder?.deliveries?.[status] ?? 0), 0);
