// What an edited policy would have done with the recorded traffic.

import { call, lines } from "../api.js";
import { h, submitted } from "../dom.js";
import { address, count, plural, stamp, words } from "../format.js";
import { table } from "../list.js";
import { badge, button, card, empty, field, id, line, loaded, muted, notice, problem, prose, select, when, who } from "../parts.js";
import { canChange, draw, href, load } from "../state.js";
import { readTime } from "../times.js";

const spans = [["1h", "The last hour"], ["24h", "The last 24 hours"], ["7d", "The last 7 days"]];
const effects = { gains: ["gains an answer", "good"], loses: ["loses an answer", "bad"], other: ["changes", "info"] };

// The edit and its result outlast a visit to a row's trace.
const state = { text: null, since: "24h", running: null, progress: 0, result: null, error: null };

async function play(config) {
  const running = new AbortController();
  Object.assign(state, { running, progress: 0, result: null, error: null });
  draw();
  try {
    for await (const answer of lines("whatif", { config, since: readTime(state.since) }, running.signal)) {
      if (answer.error) throw new Error(answer.error);
      Object.assign(state, { progress: answer.progress, result: answer.summary && answer });
      draw();
    }
    if (!state.result) throw new Error("the answer broke off");
  } catch (error) {
    if (!running.signal.aborted) state.error = error;
  }
  state.running = null;
  draw();
}

const outcomeText = ({ admission, reason, agent }) => ({ dispatch: `answered by ${agent}`, observe_only: `observed by ${agent}` }[admission] ?? words(reason || admission));

// sideView names the session only where nothing else differs.
const sideView = (side, other) => (outcomeText(side) === outcomeText(other) && side.session_key ? id(side.session_key) : outcomeText(side));

function resultView({ summary, rows = [] }) {
  const runs = summary.runs_after - summary.runs_before;
  const changes = summary.changes ?? [];
  return [
    card(summary.changed ? `${count(summary.changed)} of ${plural(summary.compared, ["event", "events"])} would end differently` : `No difference in ${plural(summary.compared, ["event", "events"])}`,
      muted(summary.since && `${stamp(summary.since)} to ${stamp(summary.until)} · `, runs ? `${plural(Math.abs(runs), ["run", "runs"])} ${runs > 0 ? "more" : "fewer"}` : "as many runs"),
      (summary.caveats ?? []).map((caveat) => notice("warn", prose(caveat))),
      changes.length > 0 && table([
        ["Effect", (c) => badge(...effects[c.effect]), "mid"],
        ["Account", address, "mid"],
        ["Was", (c) => outcomeText(c.before), "wide"],
        ["Would be", (c) => outcomeText(c.after), "wide"],
        ["Events", (c) => count(c.events), "tiny number"],
        ["People", (c) => count(c.senders), "tiny number"],
      ], changes)),
    rows.length > 0 && card("Events", rows.length < summary.changed && muted(prose(`The first ${count(rows.length)}. \`chatweir whatif\` lists them all.`)), table([
      ["Message", (row) => h("a", { href: href("messages", { open: row.ref }) }, line(row.preview || row.message_id)), "wide"],
      ["Sender", who, "mid"],
      ["Was", (row) => sideView(row.before, row.after), "mid"],
      ["Would be", (row) => sideView(row.after, row.before), "mid"],
      ["When", (row) => when(row.time), "time number"],
    ], rows)),
  ];
}

export function whatIfView(signal) {
  if (!canChange()) return () => card("Recorded traffic", null, empty("This needs the operator token", "Playing a recording takes much of a node's time."));
  const policy = load(signal, (signal) => call("GET", "whatif/policy", { signal }));
  const edit = (fields) => {
    Object.assign(state, fields);
    draw();
  };
  return () => loaded(policy, ({ yaml, recording }) => (!recording
    ? card("Recorded traffic", null, empty("Nothing is recorded", "Set `retention: {raw: 48h}` in the config and reload. Events can be played from then on."))
    : h("div", { class: "whatif" },
      h("form", { class: "card", onsubmit: submitted(() => state.running || play(state.text ?? yaml)) },
        h("header", null, h("h2", null, "Policy"), state.text !== null && state.text !== yaml && button("Undo my edits", () => edit({ text: null }), { class: "quiet" })),
        h("div", { class: "body" },
          h("textarea", {
            name: "policy", value: state.text ?? yaml, dir: "ltr", spellcheck: "false", autocapitalize: "off", wrap: "off", "aria-label": "The policy, in YAML",
            oninput: (event) => edit({ text: event.target.value }),
          }),
          h("div", { class: "tools" },
            field("Events of", select({ name: "since", value: state.since, onchange: (event) => edit({ since: event.target.value }) }, spans)),
            state.running ? button("Stop", () => state.running.abort(), { key: "stop" }) : h("button", { key: "play", class: "primary" }, "Compare")))),
      h("div", { class: "stack", "aria-live": "polite" },
        state.error && problem(state.error),
        state.running ? card("Playing the recording", null, h("div", { class: "body" }, h("progress", { max: 1, value: state.progress, "aria-label": "Progress" })))
          : state.result ? resultView(state.result)
            : !state.error && h("section", { class: "card" }, empty("See who would gain or lose an answer", "Edit the policy and compare. Nothing is sent, and the real config stays as it is."))))));
}
