// The open conversation: who answers in it, what was said, and the reply box.

import { call, mayHaveArrived, op } from "../api.js";
import { h } from "../dom.js";
import { address, ago, moment, sentence, stamp } from "../format.js";
import { badge, button, empty, facts, icon, id, line, loading, modal, muted, notice, problem, select } from "../parts.js";
import { app, canAnswer, changed, draw, here, href, isPerson, load, myName, now, showDialog, toast } from "../state.js";
import { avatar, entryViews, nameOf } from "./entries.js";
import { confirmSent, outgoing } from "./outgoing.js";
import { replyBox } from "./reply.js";

// A thread is asked for this often, and sent only when it has changed.
const pollEvery = 500;
// Within so many pixels of its end, a thread follows new messages.
const nearEnd = 60;
const pauses = { "": "Until handed back", "30m": "For 30 minutes", "2h": "For 2 hours", "24h": "For a day" };

export function stateBadge({ state, assignee }) {
  if (state === "needs_human") return badge("needs a person", "warn");
  return state === "paused" ? h("span", { class: "badge info" }, assignee ? ["with ", h("bdi", null, assignee)] : "paused") : badge("agent answers", "good");
}

// act changes the session at once, since another click undoes each of these. It names the
// state that was shown, so that it changes nothing if a colleague has been quicker.
async function act(name, session, fields) {
  const asShown = { ids: [session.session_key], state: [session.state], ...(session.assignee ? { assignee: session.assignee } : { without: ["assignee"] }) };
  try {
    const page = await op("sessions." + name, { ...asShown, ...fields });
    if (page.unreachable) throw new Error("the node that holds this conversation did not answer");
    if (!page.rows.length) toast("Nothing was changed: someone else has just changed this conversation.");
  } catch (error) {
    toast(sentence(error.message) + (mayHaveArrived(error) ? " The change may have been made all the same." : ""));
  }
  changed();
}

function controls(session) {
  const { state, assignee } = session;
  const people = [...new Set([myName(), ...app.info.people, assignee].filter(Boolean))];
  const assign = (event) => {
    const name = event.target.value;
    event.target.value = assignee ?? ""; // it shows the new name once the service does
    act("assign", session, name ? { assign_to: name } : { unassign: true });
  };
  const mine = state === "paused" && assignee === myName();
  return h("div", { class: "tools" },
    select({ key: "assignee", name: "assignee", "aria-label": "Assigned to", value: assignee ?? "", onchange: assign }, [["", "Unassigned"], ...people.map((name) => [name, name])]),
    state !== "active" && button("Hand back", () => act("resume", session), { key: "back", class: "hand-back", title: "The agent answers again" }),
    !mine && button("Take over", () => act("pause", session, { assign_to: myName() }), { key: "over", class: "primary take-over", title: "Stops the agent, and assigns this to you" }));
}

function showDetails(current) {
  showDialog(() => {
    const { session } = current();
    const account = address(session);
    const link = (page, values, text) => text && (isPerson() ? id(text) : h("a", { href: href(page, values) }, id(text)));
    const pauseFor = (event) => act("pause", session, { for: event.target.value || undefined, assign_to: session.assignee });
    const ends = session.paused_until ? [["set", `Until ${stamp(session.paused_until)}`]] : [];
    return modal("drawer", "Conversation", () => showDialog(null), h("div", { class: "body" }, facts({
      Name: h("bdi", null, nameOf(session)), Kind: session.kind, State: stateBadge(session), Agent: session.agent, Account: session.channel && account,
      Pause: session.state === "paused" && canAnswer() &&
        select({ key: session.paused_until ?? "", name: "for", "aria-label": "How long the pause lasts", value: ends.length ? "set" : "", onchange: pauseFor }, [...ends, ...Object.entries(pauses)]),
      "Last sender": link("messages", { account, sender: session.sender_id }, session.sender_id),
      "Replies go to": link("outbox", { account, to: session.to }, session.to),
      Thread: id(session.thread_id), Started: moment(session.created_at), Session: link("sessions", { open: session.session_key }, session.session_key),
    })));
  });
}

// banners say what a person should know before they write.
function banners({ session, reply_by: replyBy }) {
  const closed = replyBy && Date.parse(replyBy) < now();
  return h("div", { class: "banners" },
    session.state === "needs_human" && notice("warn", [h("strong", null, "The agent asked for a person. "), h("bdi", null, session.handoff_reason)]),
    session.paused_until && notice("info", `The agent answers again at ${stamp(session.paused_until)}, ${ago(session.paused_until)}.`),
    replyBy && notice(closed ? "bad" : Date.parse(replyBy) - now() < 36e5 ? "warn" : "plain", closed
      ? `The window for replies closed at ${stamp(replyBy)}. Until they write again, the platform takes only a template.`
      : `The window for replies closes at ${stamp(replyBy)}, ${ago(replyBy)}.`));
}

// follower keeps a scrolling list at its end while it grows, unless the reader has scrolled up.
function follower(signal) {
  let scroller;
  const state = { following: true, mounted, onscroll, toEnd };

  function toEnd() {
    state.following = true;
    scroller?.scrollTo(0, scroller.scrollHeight);
    draw();
  }

  function mounted(element) {
    scroller = element;
    const sizes = new ResizeObserver(() => state.following && element.scrollTo(0, element.scrollHeight));
    [element, element.firstElementChild].forEach((one) => sizes.observe(one));
    signal.addEventListener("abort", () => sizes.disconnect());
    toEnd();
  }

  // Only a move upwards ends the following. A picture that has just loaded also puts the end out of view.
  let lastTop = 0;
  function onscroll() {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < nearEnd;
    const following = atEnd || (state.following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
    if (following === state.following) return;
    state.following = following;
    draw();
  }
  return state;
}

// thread loads a conversation until signal aborts, and returns its view.
export function thread(signal, key) {
  const scroll = follower(signal);
  let lastSeen; // the last entry that has been in view
  let marking = false;
  let last; // the thread as the service last sent it

  const resource = load(signal, async (signal) => {
    const query = new URLSearchParams({ key, version: last?.version ?? "" });
    const fresh = await call("GET", "inbox/thread?" + query, { signal }).catch((error) => (error.status === 404 ? { missing: true } : Promise.reject(error)));
    last = fresh ?? last;
    if (!last.missing) {
      confirmSent(key, last.session.transcript ?? []);
      markRead(last.session);
    }
    return last;
  }, () => pollEvery);

  function markRead(session) {
    if (!session.unread || marking || document.hidden || !scroll.following || !canAnswer()) return;
    marking = true;
    op("sessions.read", { ids: [key] }).then(app.inbox.refresh, () => {}).finally(() => (marking = false)); // the next poll tries again
  }

  const box = replyBox(key, () => resource.value.session, scroll.toEnd);
  const back = () => h("a", { class: "button quiet back", href: here({ open: null }), "aria-label": "Back to the list" }, icon("back"));

  return () => {
    const { value, error } = resource;
    if (!value || value.missing) {
      return h("section", { class: "thread" }, h("header", { class: "bare" }, back()),
        value ? empty("Not found", "No conversation has this key. One ends after `retention.sessions`.") : error ? problem(error, resource.refresh) : loading());
    }
    const { session } = value;
    const entries = session.transcript ?? [];
    if (scroll.following) lastSeen = entries.at(-1)?.seq;
    const unseen = entries.filter(({ seq }) => seq > lastSeen).length;
    return h("section", { key, class: "thread", "aria-label": "The conversation with " + nameOf(session), ...box.dropTarget },
      h("header", null,
        back(), avatar(session),
        h("div", { class: "title" }, h("h2", null, line(nameOf(session))), h("p", null, stateBadge(session), session.channel && muted(address(session)))),
        canAnswer() && controls(session),
        button(icon("info"), () => showDetails(() => (resource.value.missing ? value : resource.value)), { class: "quiet about", "aria-label": "Details", title: "Details" })),
      banners(value),
      error && !app.inbox.error && problem(error, resource.refresh),
      h("div", { class: "history" },
        h("div", { class: "scroller", tabindex: 0, role: "log", "aria-label": "Messages", mounted: scroll.mounted, onscroll: scroll.onscroll },
          h("ol", { class: "talk" }, entryViews(value, outgoing(key)))),
        !scroll.following && button([icon("down"), unseen > 0 ? `${unseen} new` : "Latest"], scroll.toEnd, { class: unseen > 0 ? "primary latest" : "latest" })),
      canAnswer() ? box.view() : h("p", { class: "reply muted" }, "A read-only token can't answer."));
  };
}
