// What an operator can do to deliveries.

import { change } from "../change.js";
import { h } from "../dom.js";
import { inScope } from "../filters.js";
import { address } from "../format.js";
import { failed, needPerson, standing, troubled, underWay } from "../health.js";
import { action, field, select, tick } from "../parts.js";
import { app, now } from "../state.js";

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
  op: "outbox.resolve", title: `Resolve as ${as}`, verb: "Resolve", noun, request: { ...request, status: ["unknown"], as },
  stale: "not unknown, so left alone",
  explain: as === "sent" ? "Choose this when you have seen the message in the chat. It is not sent again."
    : "Choose this when you have seen that the message is not in the chat. It can then be replayed safely.",
  done: (what) => `Resolved ${what} as ${as}.`,
});

const approve = (request) => change({
  op: "outbox.approve", title: "Approve", verb: "Approve", noun, request: { ...request, status: ["held"] },
  stale: "not held, so left alone",
  explain: "Sends replies that a hook held for a person to read.",
  done: (what) => `Approved ${what}.`,
});

const cancel = (request) => change({
  op: "outbox.cancel", title: "Cancel deliveries", verb: "Cancel", noun, request, danger: true,
  explain: "A cancelled delivery is never sent, and can't be replayed.",
  done: (what) => `Cancelled ${what}.`,
});

// deliveryActions offers what applies to the rows, or with no rows to the statuses that the request filters by.
// Its request names the statuses that were shown, so that a row which has since moved on is left alone.
export function deliveryActions(selection, rows) {
  const shown = rows?.map(standing).flatMap((status) => (underWay.includes(status) ? underWay : status));
  const statuses = [...new Set(shown ?? selection.status ?? [...underWay, ...needPerson])];
  const request = { ...selection, status: statuses };
  const replayable = rows ? request : { ...request, status: statuses.filter((status) => troubled.includes(status)) };
  const any = (wanted) => statuses.some((status) => wanted.includes(status));
  const offered = [
    any(["held"]) && action("Approve…", () => approve(request), "primary"),
    rows && any(["unknown"]) && [action("Resolve as sent…", () => resolve(request, "sent")), action("Resolve as failed…", () => resolve(request, "failed"))],
    any(troubled) && action("Replay…", () => replay(replayable), any(failed) && "primary"),
    any([...underWay, ...needPerson]) && action("Cancel…", () => cancel(request), "danger"),
  ];
  return offered.some(Boolean) && offered;
}

// setPaused pauses or resumes one account, or all. It starts with the one that the page's filter names.
export function setPaused(filter, paused) {
  const verb = paused ? "Pause" : "Resume";
  const active = app.health.value?.accounts ?? [];
  const accounts = paused ? [...app.info.accounts.filter(({ account }) => account !== "*"), ...active] : active.filter((a) => a.paused);
  const names = [...new Set(accounts.map(address))].sort();
  const channels = [...new Set(accounts.map(({ channel }) => channel))].sort();
  const matching = [...new Set(accounts.filter((a) => inScope(filter, a)).map(address))];

  // A name that matches nothing is passed on as it is, for the service to refuse. It must not turn into "all accounts".
  const typed = [filter.channel, filter.account].filter(Boolean).join(".").toLowerCase();
  const choices = new Map([
    ["", ["All accounts", { all: true }]],
    ...channels.map((channel) => [channel + ".*", [`All accounts of ${channel}`, { channel }]]),
    ...names.map((name) => [name, [name, { account: name }]]),
  ]);
  let choice = !typed ? "" : !filter.account && !typed.includes(".") ? typed + ".*" : matching.length === 1 ? matching[0] : typed;
  if (!choices.has(choice)) choices.set(choice, [typed, { channel: filter.channel, account: filter.account }]);

  change({
    op: paused ? "outbox.pause" : "outbox.resume", title: verb + " sending", verb, noun: ["scope", "scopes"], request: choices.get(choice)[1], timeless: true,
    explain: paused ? "Nothing is sent until you resume. Agents still run, and their replies queue up." : "What has queued up is sent, in order.",
    done: () => `${verb}d ${choices.get(choice)[0].replace("All", "all")}.`,
    options: (_, set) => field("Account", select({
      name: "account", value: choice,
      onchange: (event) => {
        choice = event.target.value;
        set({ all: undefined, channel: undefined, account: undefined, ...choices.get(choice)[1] });
      },
    }, [...choices].map(([value, [label]]) => [value, label]))),
  });
}
