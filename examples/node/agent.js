// An agent that streams each message back, word by word. Its name in the config is "helper".
import { connect } from "@nats-io/transport-node";

const nc = await connect({ servers: process.env.NATS_URL ?? "127.0.0.1:4222", maxReconnectAttempts: -1 });
const answer = (msg, body) => msg.respond(JSON.stringify(body));
const running = new Map(); // by run_id

// Put your model here.
async function* reply(context) {
  yield "You said:";
  for (const word of context.body_for_agent.split(" ")) yield ` ${word}`;
}

async function run(msg) {
  const context = msg.json();
  running.set(context.run_id, context); // a later attempt takes the place of an earlier one
  const wanted = () => running.get(context.run_id) === context;
  try {
    let seq = 0; // numbered deltas let chatweir notice a lost one
    for await (const delta of reply(context)) {
      if (!wanted()) return;
      answer(msg, { delta, seq: seq++ });
    }
    answer(msg, { deltas: seq });
  } finally {
    if (wanted()) running.delete(context.run_id);
  }
}

function cancel(msg) {
  const { run_id, attempt } = msg.json();
  if (running.get(run_id)?.attempt === attempt) running.delete(run_id);
}

const on = (subject, queue, handle) =>
  nc.subscribe(subject, { queue, callback: (error, msg) => (error ? console.error(error) : handle(msg)) });

// Replicas share the work through the queue group, and all of them hear a cancel.
on("chatweir.agent.helper", "chatweir", (msg) => run(msg).catch((e) => answer(msg, { error: String(e), retry: true })));
on("chatweir.ping.helper", "chatweir", (msg) => answer(msg, { status: "ok" }));
on("chatweir.cancel.helper", undefined, cancel);
