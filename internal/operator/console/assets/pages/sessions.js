import { rows } from "../api.js";
import { change } from "../change.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, statusTab } from "../filters.js";
import { address, moment } from "../format.js";
import { list } from "../list.js";
import { action, drawer, empty, facts, header, id, line, muted, tabs, when } from "../parts.js";
import { href } from "../state.js";
import { stateBadge } from "./thread.js";

const changes = {
  pause: { verb: "Pause", past: "Paused", explain: "For a human takeover: the run under way is cancelled, and the agent is not run again until you resume." },
  resume: { verb: "Resume", past: "Resumed", explain: "The agent answers again, from the next message on." },
  reset: { verb: "Reset", past: "Reset", explain: "The session gets a new id, and the agent starts without its transcript.", danger: true },
};

function sessionActions(request, sessions) {
  const offer = (name, kind) => {
    const { verb, past, ...rest } = changes[name];
    return action(verb + "…", () => change({
      op: "sessions." + name, title: verb, verb, noun: ["session", "sessions"], request, done: (what) => `${past} ${what}.`, ...rest,
    }), kind);
  };
  const any = (status) => !sessions || sessions.some((session) => session.status === status);
  return [any("active") && offer("pause", "primary"), any("paused") && offer("resume", "primary"), offer("reset", "danger")];
}

function sessionView(s) {
  const { channel, account } = s;
  return [
    h("p", { class: "verdict" }, stateBadge(s), id(s.session_key)),
    s.preview && h("blockquote", { dir: "auto" }, s.preview),
    h("div", { class: "tools" },
      h("a", { class: "button", href: href("inbox", { view: "all", open: s.session_key }) }, "Read in the inbox"),
      sessionActions({ ids: [s.session_key] }, [s])),
    h("h3", null, "Details"),
    facts({
      Name: s.name && h("bdi", null, s.name), Assignee: s.assignee && h("bdi", null, s.assignee),
      Agent: s.agent, Account: s.channel && address(s), Thread: id(s.thread_id),
      "Replies go to": s.to && h("a", { href: href("outbox", { channel, account, to: s.to }) }, id(s.to)),
      "Last sender": s.sender_id && h("a", { href: href("messages", { channel, account, sender: s.sender_id }) }, id(s.sender_id)),
      Parent: id(s.parent_session_key), Started: moment(s.created_at), Changed: moment(s.updated_at), "Session id": id(s.session_id),
    }),
  ];
}

export function sessionsPage(signal) {
  const request = filterFromURL();
  const sessions = list(signal, {
    op: "sessions.list", request: { ...request, newest_first: true }, keyOf: (s) => s.session_key, opens: true, actions: sessionActions,
    columns: [
      ["Status", stateBadge, "status"],
      ["Name", (s) => s.name && line(s.name), "mid"],
      ["Session", (s) => id(s.session_key), "wide"],
      ["Agent", (s) => s.agent, "mid"],
      ["Account", (s) => (s.channel ? address(s) : muted("–")), "mid"],
      ["Changed", (s) => when(s.updated_at), "time number"],
    ],
    nothing: request.status?.includes("paused") ? empty("No session is paused", "To take a conversation over from its agent, open its session and pause it.")
      : empty("No sessions", "A session starts with the first message that reaches an agent."),
  });
  const details = drawer(signal, {
    title: "Session", view: sessionView, every: () => 3000,
    get: async (key, signal) => (await rows("sessions.list", { ids: [key] }, signal))[0] ?? null,
    missing: "No session has this key. One starts when a message reaches its agent, and ends after `retention.sessions`.",
  });
  return () => [
    header("Sessions", "Who is talking to which agent. To read and answer, use the inbox."),
    tabs("Status", [statusTab("All", []), statusTab("Active", ["active"]), statusTab("Paused", ["paused"])]),
    filterBar("search", "sender", "conversation", "account", "since", "until"),
    sessions(),
    details(),
  ];
}
