// The way of an event through the stages, and of its deliveries to their receipts.

import { h } from "../dom.js";
import { ago, count, duration, moment, words } from "../format.js";
import { badge, id, line, muted, toneOf } from "../parts.js";
import { href } from "../state.js";

const passed = {
  ingest: "Read from the raw event", classify: "Can start a run", preflight: "Not a duplicate, an echo or stale",
  resolve: "Routed", authorize: "Allowed by the account's policy", assemble: "The agent's context is built",
  record: "The session is recorded", dispatch: "The agent has answered", finalize: "The outcome is recorded",
};

export const finished = (trace) => trace.stages?.at(-1)?.stage === "finalize";

export const tokens = (usage) => usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`;

// runStep is something that the agent did in its run, such as the call of a tool.
const runStep = ({ kind, name, status, duration_ms: took }) => ({
  title: words(kind), tone: status && toneOf(status) !== "plain" ? toneOf(status) : "violet", note: [id(name), " ", status && badge(status), took > 0 && ` in ${duration(took)}`],
});

// stageSteps and deliverySteps return steps for timeline(): each has a time, a tone, a title and a note.
export function stageSteps(trace) {
  const steps = (trace.stages ?? []).map(({ stage, event, time }) => {
    const ended = event !== "done" && stage !== "finalize";
    const note = stage === "resolve" && trace.agent ? `Routed to ${trace.agent}` : stage === "dispatch" && trace.reason ? words(trace.reason) : passed[stage];
    return { time, title: stage, tone: toneOf(event), note: ended ? [badge(event), " ", words(trace.reason)] : note };
  });
  const dispatch = steps.findIndex(({ title }) => title === "dispatch");
  steps.splice(dispatch < 0 ? steps.length : dispatch, 0, ...(trace.steps ?? []).map(runStep));
  return finished(trace) ? steps : [...steps, { tone: toneOf(trace.event), title: "dispatch", note: badge(trace.event) }];
}

export function deliverySteps(delivery, { linked } = {}) {
  const steps = [{
    time: delivery.created_at, tone: "good", title: linked ? h("a", { href: href("outbox", { open: delivery.id }) }, "outbox") : "queued",
    note: linked ? line(delivery.text) : "The delivery is on disk",
  }];
  (delivery.attempts ?? []).forEach((attempt, i) => {
    const took = attempt.ended_at && duration(Date.parse(attempt.ended_at) - Date.parse(attempt.started_at));
    steps.push({
      time: attempt.started_at, tone: toneOf(attempt.status ?? "sending"), title: attempt.op ?? `attempt ${i + 1}`,
      note: [
        badge(attempt.status ?? "sending"), " ", id(attempt.code), " ",
        muted(delivery.parts > 1 && `part ${attempt.part + 1} of ${delivery.parts} `, took && `in ${took}`),
        attempt.error && h("p", { class: "error-text" }, h("bdi", null, attempt.error)),
      ],
    });
  });
  const ids = delivery.receipt?.platform_message_ids ?? [];
  if (delivery.receipt) {
    steps.push({
      time: delivery.receipt.sent_at ?? delivery.updated_at, tone: "good", title: "receipt",
      note: ids.length ? ["The platform took it as ", ids.map((one, i) => [i > 0 && ", ", id(one)])] : "The platform gave no id",
    });
  }
  const { reach, question } = delivery;
  if (reach) steps.push({ time: reach.time, tone: toneOf(reach.state), title: "reach", note: ["The platform reports it as ", badge(reach.state), " ", id(reach.code)] });
  if (question) {
    const chosen = delivery.buttons?.find((one) => (one.id ?? one.label) === question.id)?.label ?? question.id;
    steps.push({ tone: toneOf(question.state), title: "question", note: [badge(question.state), question.id && [" ", id(question.sender_id), " chose ", h("bdi", null, chosen)]] });
  }
  if (delivery.status !== "sent") {
    const note = [words(delivery.reason), delivery.next_at && ` due ${ago(delivery.next_at)}`];
    steps.push({ time: delivery.updated_at, tone: toneOf(delivery.status), title: words(delivery.status), note });
  }
  return steps;
}

// timeline shows steps with their distance from the first.
export function timeline(steps) {
  const start = Date.parse(steps[0]?.time);
  return h("ol", { class: "timeline" }, steps.map(({ time, tone, title, note }) => h("li", { class: tone },
    h("strong", null, title),
    h("div", null, note),
    time && h("time", { datetime: time, title: moment(time) }, "+" + duration(Math.max(0, Date.parse(time) - start))))));
}
