// The program that sdk/conformance_test.go drives. Its twin is sdk/python/tests/conformance.py.

import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, Connector, NotDispatched, Rejected, Retry, SendError, connect, download, serve } from "../src/index.js";
import type { Event, Part, Reply, Run } from "../src/index.js";

const report = (...words: unknown[]) => console.log(words.join(" "));

async function* scripted(run: Run): AsyncIterable<Reply> {
  const [verb, ...rest] = run.text.split(" ");
  const [file] = run.media;
  report("started", run.text);
  if (run.context.interaction) {
    yield `chose ${run.context.interaction.id}`;
  } else if (verb === "words") {
    yield* rest;
  } else if (verb === "ask") {
    yield "Sure?";
    yield { buttons: [{ id: "y", label: "Yes" }, { id: "n", label: "No" }] };
  } else if (verb === "wait") {
    run.signal.addEventListener("abort", () => report("cancelled", run.text));
    yield "before ";
    while (!existsSync(rest.join(" "))) await sleep(20, undefined, { signal: run.signal });
    yield "after";
  } else if (verb === "file" && file) {
    const content = await download(file);
    yield { media: [await run.upload(content.toString().toUpperCase(), `ü & ${file.name}`)] };
  } else if (verb === "huge") {
    yield { text: "x".repeat(2 << 20) };
  } else if (verb === "retry") {
    throw new Retry("busy", 2000);
  } else {
    throw new Error("no such verb");
  }
}

async function send(part: Part): Promise<string> {
  if (part.to === "gone") throw new Rejected("no_such_chat");
  if (part.to === "limited") throw new NotDispatched("slow_down", { afterMs: 2000, account: true });
  if (part.to === "broken") throw new Error("https://platform.invalid/secret-token");
  if (part.to === "slow") await new Promise(() => {});
  for (const media of part.media ?? []) {
    const content = await download(media);
    report("file", part.to, media.name, content.length, content.subarray(0, 5));
  }
  if (part.text) report("text", part.to, part.text.replaceAll("\n", " "));
  return `id-${part.key}`;
}

async function* receive(signal: AbortSignal): AsyncIterable<Event> {
  for await (const line of createInterface({ input: process.stdin, signal })) {
    const event = JSON.parse(line) as Event;
    yield event;
    report("stored", event.id);
  }
}

async function sender(): Promise<void> {
  const client = await connect();
  const media = await client.upload("chat.main", Buffer.alloc(2 << 20, "a"), "big.txt");
  for (let i = 0; i < 2; i++) {
    const answer = await client.send("chat.main", { to: "news", media: [media], idempotency_key: "once", wait: true });
    report("answer", answer.status);
  }
  await client.send("chat.main", { to: "gone", text: "hello", wait: true }).catch((error: unknown) => {
    if (error instanceof SendError) report("refused", error.answer.status, error.answer.reason);
  });
  await client.close();
}

if (process.argv[2] === "agent") {
  const impatient = new Agent("impatient", scripted, { patienceMs: 200 });
  const shout = new Agent("shout", (run) => run.text.toUpperCase() || undefined);
  await serve([new Agent("helper", scripted), shout, impatient], { drainMs: 2000 });
} else if (process.argv[2] === "connector") {
  await serve(new Connector("chat.main", { send, receive, reconcile: () => {} }));
} else {
  await sender();
}
