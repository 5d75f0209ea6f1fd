// What was said in a conversation, as the items of a thread.

import { h } from "../dom.js";
import { filesView } from "../files.js";
import { day, minute, moment, sameDay, sentence, words } from "../format.js";
import { waits } from "../health.js";
import { button, icon, muted, prose } from "../parts.js";
import { href, isPerson, myName } from "../state.js";
import { discard, retry } from "./outgoing.js";
import { omissions, questionView } from "./questions.js";

const avatarTones = ["accent", "violet", "good", "warn", "info", "bad"];
const letters = new Intl.Segmenter();

export const nameOf = (session) => session.name || session.to || session.sender_id || session.session_key;

export function avatar(session) {
  const initials = nameOf(session).split(/[\s._-]+/).filter(Boolean).slice(0, 2).map((word) => letters.segment(word).containing(0).segment);
  const sum = [...session.session_key].reduce((n, letter) => n + letter.codePointAt(0), 0);
  return h("span", { class: "avatar " + avatarTones[sum % avatarTones.length], "aria-hidden": "true" }, initials.join("\u200c").toUpperCase());
}

// A closing bracket ends an address only if the address opened it.
const address = /(\bhttps?:\/\/(?:[^\s<>"()]*\([^\s<>"()]*\)(?![.,:;!?)\]']*[^\s<>".,:;!?)\]'])|[^\s<>"]*[^\s<>".,:;!?)\]']))/;

// linked makes the web addresses in a text into links. Each shows exactly where it leads.
const linked = (text) => text.split(address).map((piece, i) =>
  (i % 2 ? h("a", { href: piece, target: "_blank", rel: "noopener noreferrer", dir: "ltr" }, piece) : piece));

const textView = (text) => text && h("p", { class: "bubble", dir: "auto" }, linked(text));

const excerptKinds = { quote: "In reply to", forwarded: "Forwarded from", thread_starter: "Thread started by" };

const excerpts = (session, supplemental = {}) => Object.entries(excerptKinds).map(([kind, label]) => {
  const excerpt = supplemental[kind];
  return excerpt && h("blockquote", { class: "excerpt" },
    muted(label, " ", h("bdi", null, excerpt.sender?.name ?? excerpt.sender?.id ?? "someone")),
    excerpt.text && h("p", { dir: "auto" }, excerpt.text),
    filesView(session, excerpt.media));
});

// progress returns how far a reply has come, as [tone, icon, words].
function progress(entry, delivery) {
  const { status, reason, code, error, reach, waits_for: waitsFor } = delivery ?? entry;
  const why = (/^\d+$/.test(code) && error) || words(code || reason); // a platform's number tells a person nothing
  const cause = why && `: ${why}`;
  switch (status) {
    case undefined: return null; // its row has expired, or is yet to be made
    case "sent":
      if (reach?.state === "failed") return ["bad", "alert", "Not delivered" + (code ? cause : "")];
      return { read: ["accent", "checks", "Read"], delivered: ["plain", "checks", "Delivered"] }[reach?.state] ?? ["plain", "check", "Sent"];
    case "unknown": return ["warn", "alert", "May not have arrived"];
    case "partial_failed": return ["bad", "alert", "Partly sent" + cause];
    case "failed": return ["bad", "alert", "Not sent" + cause];
    case "cancelled": case "suppressed": return ["warn", "close", "Not sent" + (cause || `: ${status}`)];
    default: return waits[waitsFor] ? ["warn", "clock", `Waiting: ${waits[waitsFor]}`] : ["plain", "clock", status === "retrying" ? "Trying again" : "Sending"];
  }
}

function progressView([tone, symbol, text], delivery) {
  const url = delivery && !isPerson() && href("outbox", { open: delivery.id });
  return h(url ? "a" : "span", { class: "progress " + tone, href: url, title: delivery?.error }, icon(symbol), text);
}

const authorOf = ({ author, role }, session) =>
  author?.name || (author?.kind === "system" ? "System" : author?.id) || (role === "user" ? nameOf(session) : session.agent);

const timeView = (time) => time && h("time", { datetime: time, title: moment(time) }, minute(time));

function messageView(entry, session, delivery, reactions) {
  const kind = entry.author?.kind ?? (entry.role === "user" ? "user" : "agent");
  const state = entry.role !== "user" && progress(entry, delivery);
  const unseen = ["failed", "cancelled", "suppressed"].includes(delivery?.status ?? entry.status) || (delivery?.reach?.state === "failed" && delivery.seen === "nothing");
  const classes = [entry.role === "user" ? "theirs" : "ours", "by-" + kind, unseen && "not-seen", entry.overheard && "overheard"];
  return [classes.filter(Boolean).join(" "),
    excerpts(session, entry.supplemental),
    filesView(delivery ?? session, entry.media),
    textView(entry.text),
    questionView(entry.buttons ?? delivery?.buttons, delivery?.question),
    reactions?.length > 0 && h("p", { class: "reactions" }, reactions.map(({ emoji, by }) => h("span", { title: by, role: "img", "aria-label": `${emoji} from ${by}` }, emoji))),
    delivery && omissions(delivery) && h("p", { class: "meta left-out" }, omissions(delivery)),
    h("p", { class: "meta" },
      kind === "agent" && icon("bot"),
      h("bdi", null, authorOf(entry, session)), timeView(entry.time),
      entry.edited && h("span", null, "edited"), entry.overheard && h("span", null, "not to the agent"),
      state && progressView(state, delivery))];
}

// factView is a click, or a reaction to a message that the thread doesn't show.
function factView(entry, session) {
  const { interaction, reaction } = entry;
  const by = h("bdi", null, authorOf(entry, session));
  const text = interaction?.expired ? "The question expired with no answer"
    : interaction ? [by, " chose ", h("strong", null, h("bdi", null, interaction.label || interaction.id))]
      : [by, reaction.removed ? " took back " : " reacted with ", h("bdi", null, reaction.emoji || "a reaction")];
  return ["fact", h("p", null, text, " · ", timeView(entry.time))];
}

// outgoingView is a reply that this browser has yet to see in the conversation.
function outgoingView(reply, session) {
  const state = reply.refused ? ["bad", "alert", reply.refused] : reply.tries > 0 && !reply.stored ? ["warn", "clock", "Not confirmed yet. Trying again"] : ["plain", "clock", "Sending"];
  return h("li", { key: reply.key, class: "ours by-human outgoing" },
    filesView(session, reply.media),
    textView(reply.text),
    h("p", { class: "meta" }, h("bdi", null, myName()), progressView([state[0], state[1], reply.refused ? prose(sentence(state[2])) : state[2]])),
    reply.refused && h("p", { class: "tools" }, button("Try again", () => retry(reply)), button("Discard", () => discard(reply), { class: "danger" })));
}

// entryViews returns the items of a thread, followed by the replies that are on their way from this browser.
export function entryViews({ session, deliveries }, outgoing) {
  const entries = session.transcript ?? [];
  const deliveryOf = (entry) => deliveries.find(({ id }) => id === entry.delivery_id);
  const byMessageID = new Map(entries.filter((entry) => !entry.reaction && !entry.interaction).flatMap((entry) =>
    [entry.message_id, ...(deliveryOf(entry)?.receipt?.platform_message_ids ?? [])].filter(Boolean).map((id) => [id, entry])));

  // A reaction is shown on its message, and only the last word of each person on each emoji counts. A removal with no emoji takes all of theirs.
  const reactions = new Map();
  const shown = entries.filter((entry) => {
    const target = entry.reaction && byMessageID.get(entry.reaction.message_id);
    if (!target) return true;
    const one = { emoji: entry.reaction.emoji, by: authorOf(entry, session) };
    const others = (reactions.get(target) ?? []).filter(({ emoji, by }) => (one.emoji && emoji !== one.emoji) || by !== one.by);
    reactions.set(target, entry.reaction.removed ? others : [...others, one]);
    return false;
  });

  const items = shown.map((entry, i) => {
    const before = shown[i - 1]?.time;
    const [classes, ...body] = entry.interaction || entry.reaction ? factView(entry, session) : messageView(entry, session, deliveryOf(entry), reactions.get(entry));
    return [
      entry.time && (!before || !sameDay(before, entry.time)) ? h("li", { key: "day " + (entry.seq ?? i), class: "day" }, day(entry.time)) : [],
      h("li", { key: "entry " + (entry.seq ?? i), class: classes }, body),
    ];
  });
  const nothing = h("li", { key: "nothing", class: "fact" }, h("p", null, prose("No messages are kept. The session was reset, or `session.keep` is 0.")));
  return items.length + outgoing.length ? [items, outgoing.map((reply) => outgoingView(reply, session))] : nothing;
}
