// A connector for the account terminal.main. Its platform is the terminal: lines in, replies out.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { Connector, Rejected, serve } from "chatweir";

async function* receive(signal) {
  for await (const text of createInterface({ input: process.stdin, signal })) {
    // The loop goes on once the event is on disk. A real platform would get its acknowledgement then.
    yield { id: randomUUID(), text, sender: { id: "you" }, conversation: { kind: "direct", id: "you" } };
  }
}

async function send(part) {
  if (part.to !== "you") throw new Rejected("no_such_chat");
  const text = part.text.replace(/[^\P{Cc}\n\t]/gu, ""); // a reply must not steer the terminal
  await new Promise((done, fail) => process.stdout.write(`bot: ${text}\n`, (e) => (e ? fail(e) : done())));
  return randomUUID(); // the platform's id of the message
}

await serve(new Connector("terminal.main", { receive, send }));
