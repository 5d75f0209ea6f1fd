// What an operator can do to deliveries.

import { change } from "../change.js";
import { h } from "../dom.js";
import { failed, needPerson, troubled, underWay } from "../health.js";
import { action, field, tick } from "../parts.js";
import { now } from "../state.js";

const noun = ["delivery", "deliveries"];

// newJob names a replay. Like the names that the outbox makes, it sorts by time.
function newJob() {
  const time = Math.round(now()).toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
}

export const replay = (request) => change({
  op: "outbox.replay", title: "Replay", verb: "Replay", noun, request: { ...request, job: newJob() },
  explain: "Queues deliveries again, oldest first. A part that has a receipt is not sent twice.",
  done: (what) => `Replaying ${what}.`,
  options: (request, set) => [
    tick("Include expired deliveries", { checked: request.include_expired, onchange: (event) => set({ include_expired: event.target.checked }) }),
    tick("Include unknown ones, which may then show twice", { checked: request.include_unknown, onchange: (event) => set({ include_unknown: event.target.checked }) }),
    field("Deliveries a second", h("input", {
      type: "number", name: "rate", min: 0, step: "any", placeholder: "No limit", oninput: (event) => set({ rate: Number(event.target.value) }),
    })),
  ],
});

export const cancelReplay = (job) => change({
  op: "replay.cancel", title: "Cancel the replay", verb: "Cancel", noun: ["replay", "replays"], request: { ids: [job] }, danger: true,
  explain: "Deliveries that still wait keep the status that they had. Those already queued go on.",
  done: () => "The replay is cancelled.",
});

const resolve = (request, as) => change({
  op: "outbox.resolve", title: `Resolve as ${as}`, verb: "Resolve", noun, request: { ...request, as },
  explain: as === "sent" ? "Choose this when you have seen the message in the chat. It is not sent again."
    : "Choose this when you have seen that the message is not in the chat. It can then be replayed safely.",
  done: (what) => `Resolved ${what} as ${as}.`,
});

const approve = (request) => change({
  op: "outbox.approve", title: "Approve", verb: "Approve", noun, request,
  explain: "Sends replies that a hook held for a person to read.",
  done: (what) => `Approved ${what}.`,
});

const cancel = (request) => change({
  op: "outbox.cancel", title: "Cancel deliveries", verb: "Cancel", noun, request, danger: true,
  explain: "A cancelled delivery is never sent, and can't be replayed.",
  done: (what) => `Cancelled ${what}.`,
});

// deliveryActions offers what applies to the rows, or with no rows to the statuses that the request filters by.
export function deliveryActions(request, rows) {
  const statuses = rows?.map(({ status }) => status) ?? request.status ?? [...underWay, ...needPerson];
  const any = (wanted) => statuses.some((status) => wanted.includes(status));
  const offered = [
    any(["held"]) && action("Approve…", () => approve(request), "primary"),
    rows && any(["unknown"]) && [action("Resolve as sent…", () => resolve(request, "sent")), action("Resolve as failed…", () => resolve(request, "failed"))],
    any(troubled) && action("Replay…", () => replay(request), any(failed) && "primary"),
    any([...underWay, ...needPerson]) && action("Cancel…", () => cancel(request), "danger"),
  ];
  return offered.some(Boolean) && offered;
}

// setPaused pauses or resumes the accounts of a scope: a channel and an account, either of which may be left out.
export function setPaused(scope, paused) {
  const whom = [scope.channel, scope.account].filter(Boolean).join(".") || "all accounts";
  change({
    op: paused ? "outbox.pause" : "outbox.resume", title: `${paused ? "Pause" : "Resume"} ${whom}`, verb: paused ? "Pause" : "Resume",
    noun: ["scope", "scopes"], request: scope, timeless: true,
    explain: paused ? "Nothing is sent until you resume. Agents still run, and their replies queue up." : "What has queued up is sent, in order.",
    done: () => `${paused ? "Paused" : "Resumed"} ${whom}.`,
  });
}
