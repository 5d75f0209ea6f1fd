// A connector for the account terminal.main. Its platform is the terminal: lines in, replies out.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const nc = await connect({ servers: process.env.NATS_URL ?? "127.0.0.1:4222", maxReconnectAttempts: -1 });

async function send(part) {
  if (Date.now() > Date.parse(part.deadline)) return { status: "not_dispatched", code: "deadline" };
  if (part.to !== "you") return { status: "rejected", code: "no_such_chat" };
  const text = part.text.replace(/[^\P{Cc}\n\t]/gu, ""); // a reply must not steer the terminal
  await new Promise((done, fail) => process.stdout.write(`bot: ${text}\n`, (e) => (e ? fail(e) : done())));
  return { status: "sent", message_id: randomUUID() };
}

for (const [op, handle] of Object.entries({ send: (msg) => send(msg.json()), ping: () => ({ status: "ok" }) })) {
  nc.subscribe(`chatweir.out.terminal.main.${op}`, {
    queue: "chatweir",
    callback: async (error, msg) => {
      if (error) return console.error(error);
      // An error that proves nothing is unknown: the message may be visible.
      const answer = await Promise.resolve(msg).then(handle).catch((e) => ({ status: "unknown", error: String(e) }));
      msg.respond(JSON.stringify(answer));
    },
  });
}

const js = jetstream(nc);
for await (const text of createInterface({ input: process.stdin })) {
  const event = JSON.stringify({ id: randomUUID(), text, sender: { id: "you" }, conversation: { kind: "direct", id: "you" } });
  if (Buffer.byteLength(event) > 256 * 1024) {
    console.error("not sent: an event may be 256 KiB at most");
    continue;
  }
  // Only the acknowledgement means accepted. The id stays the same, so a repeat is dropped.
  while (!(await js.publish("chatweir.raw.terminal.main", event).catch((e) => console.error(`retrying: ${e}`)))) await sleep(1000);
}
