// An agent that streams each message back, word by word. Its name in the config is "helper".
import { Agent, serve } from "chatweir";

async function* helper(run) {
  yield "You said:"; // put your model here, and pass it run.signal
  for (const word of run.text.split(" ")) yield ` ${word}`;
}

await serve(new Agent("helper", helper));
