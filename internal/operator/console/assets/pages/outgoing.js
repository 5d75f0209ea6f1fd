// Drafts, and replies that the service has yet to confirm. Both are kept in the browser, so that they
// survive a reload. A reply keeps one idempotency key, so it arrives once however often it is sent.

import { mayHaveArrived, op } from "../api.js";
import { app, changed, draw, myName } from "../state.js";

const retryEvery = 2000;
// After this long a reply is not sent by itself any more: the conversation may have moved on.
const retryFor = 10 * 60 * 1000;
// A stored reply is shown from here until the conversation has it, or for this long if it keeps no messages.
const showStoredFor = 15000;
const keepFor = 7 * 24 * 3600 * 1000;

const prefix = "inbox ";
const mine = (kind) => `${prefix}${kind} ${JSON.stringify(myName())} `;

// unsaved holds what the browser had no room to store. It lasts as long as the tab.
const unsaved = new Map();
const read = (name) => unsaved.get(name) ?? JSON.parse(localStorage.getItem(name));
const names = (start) => [...new Set([...Object.keys(localStorage), ...unsaved.keys()])].filter((name) => name.startsWith(start));

function write(name, value) {
  unsaved.delete(name);
  try {
    if (value) localStorage.setItem(name, JSON.stringify(value));
    else localStorage.removeItem(name);
  } catch {
    unsaved.set(name, value);
  }
  draw();
}

// forgetAll removes customers' conversations from a browser that is signed out.
export const forgetAll = () => names(prefix).forEach((name) => write(name, null));

export const draft = (session) => read(mine("draft") + session) ?? { text: "", media: [] };
export const hasDraft = (session) => Boolean(read(mine("draft") + session));
export const saveDraft = (session, { text, media }) => write(mine("draft") + session, text || media.length ? { text, media, time: Date.now() } : null);

const replies = () => names(mine("reply")).map(read).filter(Boolean).sort((a, b) => a.written - b.written);
const update = (reply, fields) => {
  const stored = read(mine("reply") + reply.key);
  if (stored) write(mine("reply") + reply.key, { ...stored, ...fields });
};

export const outgoing = (session) => replies().filter((reply) => reply.session === session);
export const discard = (reply) => write(mine("reply") + reply.key, null);

export function retry(reply) {
  update(reply, { refused: null, tries: 0, time: Date.now() });
  sendAll();
}

// send queues a reply. With takeOver the agent is stopped first, so that it doesn't speak after the person.
export function send(session, { text, media }, takeOver) {
  const key = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(36)).join("");
  write(mine("reply") + key, { key, session, text, media, takeOver, tries: 0, written: Date.now(), time: Date.now() });
  sendAll();
}

// confirmSent drops the replies that a conversation now shows.
export function confirmSent(session, entries) {
  for (const reply of outgoing(session)) {
    const shown = reply.stored && entries.some((entry) => entry.delivery_id === reply.delivery);
    if (shown || (reply.stored && Date.now() - reply.stored > showStoredFor)) discard(reply);
  }
}

async function change(name, request) {
  const page = await op(name, request);
  if (page.unreachable) throw new Error("the node that holds this conversation did not answer");
  return page.rows[0];
}

async function deliver(reply) {
  const ids = [reply.session];
  if (reply.takeOver) {
    await change("sessions.pause", { ids, state: ["active", "needs_human"], assign_to: myName() });
    update(reply, { takeOver: false });
  }
  const row = await change("sessions.reply", { ids, text: reply.text, media: reply.media, idempotency_key: reply.key });
  if (!row || row.action === "skip") throw Object.assign(new Error(row?.detail ?? "this conversation has ended"), { status: 409 });
  update(reply, { stored: Date.now(), delivery: row.delivery_id });
  changed();
}

let sending = false;

// sendAll sends what waits, one reply at a time and in the order that they were written.
export async function sendAll() {
  if (sending) return;
  sending = true;
  for (let reply; app.info && (reply = replies().find((one) => !one.stored && !one.refused));) {
    if (Date.now() - reply.time > retryFor) {
      update(reply, { refused: "This was not confirmed. Trying again can't send it twice" });
      continue;
    }
    try {
      await deliver(reply);
    } catch (error) {
      if (!app.info) break; // signed out; it goes on after the next sign-in
      if (mayHaveArrived(error)) update(reply, { tries: reply.tries + 1 });
      else update(reply, { refused: "Not sent: " + error.message });
      if (mayHaveArrived(error)) await new Promise((resolve) => setTimeout(resolve, retryEvery));
    }
  }
  sending = false;
}

// resume takes up what an earlier visit left, and forgets what is very old.
export function resume() {
  for (const name of names(prefix)) {
    const { time, stored } = read(name);
    if (stored || Date.now() - time > keepFor) write(name, null);
  }
  sendAll();
}
