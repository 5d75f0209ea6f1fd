// An agent is a function or an async generator. This file does the protocol around it.

import { setImmediate } from "node:timers/promises";
import type { Msg, Subscription } from "@nats-io/transport-node";
import type { Client } from "./client.js";
import { upload, type FileContent } from "./files.js";
import { Service, describe, unlessAborted, warn } from "./service.js";
import type { AgentAnswer, CancelRun, Context, Media } from "./types.js";

const heartbeatMs = 3000;
/** It tells chatweir after how much silence to take this process for dead. */
const heartbeat: AgentAnswer = { delta: "", heartbeat_ms: 10_000 };

/** It cuts a text into deltas that fit a NATS message, and never inside a character. */
const deltaPieces = /.{1,64000}/gsu;

// A finished run is kept this long, and up to this many, in case its answer was lost in a crash of chatweir.
const keepMs = 600_000;
const keepRuns = 256;

/** Throw it for an error that will pass. The run is tried again, no sooner than afterMs. */
export class Retry extends Error {
  override name = "Retry";
  constructor(message: string, readonly afterMs = 0) {
    super(message);
  }
}

/** One message to answer. */
export class Run {
  constructor(
    /** The whole request. */
    readonly context: Context,
    /** It is aborted when the run is no longer wanted. Pass it to your model's client. */
    readonly signal: AbortSignal,
  ) {}

  /** What the person wrote, or the label of the button that they chose. */
  get text(): string {
    return this.context.body_for_agent;
  }

  /** The message's files, for download. */
  get media(): Media[] {
    return this.context.media ?? [];
  }

  /** Stores a file, and returns it for the answer's media. */
  upload(content: FileContent, name: string, contentType?: string): Promise<Media> {
    return upload(this.context.upload_url ?? "", content, name, contentType, this.signal);
  }
}

/** A text, a whole answer, or nothing for silence. */
export type Reply = string | AgentAnswer | null | undefined | void;

/** A generator yields pieces of text. It may also yield or return answers, whose fields close the reply. */
export type Handler = (run: Run) => Reply | Promise<Reply | AsyncIterable<Reply>> | AsyncIterable<Reply>;

export interface AgentOptions {
  /** A run that yields nothing for this long is aborted, since heartbeats would keep a hung one alive for ever. */
  patienceMs?: number;
}

/** The one execution of a run_id in this process, however many requests name it. */
interface Copy {
  attempt: number;
  /** The subject of the latest request. */
  reply?: string;
  /** All that was streamed, which a repeated request is given again. */
  text: string;
  /** How many numbered deltas the latest request has had. */
  deltas: number;
  controller: AbortController;
  finished?: { answer: AgentAnswer; at: number };
}

/** Serves the agent of this name, which has `type: nats` in chatweir's config. */
export class Agent extends Service {
  #running = new Map<string, Copy>();
  #finished = new Map<string, Copy>();
  #cancels?: Subscription;

  constructor(readonly name: string, private readonly handler: Handler, private readonly options: AgentOptions = {}) {
    super();
  }

  override start(client: Client): void {
    this.client = client;
    // Any replica may have the run, so all of them hear a cancel, also while they drain.
    this.#cancels = this.subscribe(`cancel.${this.name}`, (message) => this.#onCancel(message.json<CancelRun>()));
    this.take(`agent.${this.name}`, (message) => this.#onRequest(message));
    this.take(`ping.${this.name}`, (message) => this.answer(message.reply, { status: "ok" }));
  }

  override async stop(drainMs: number): Promise<void> {
    await super.stop(drainMs);
    this.#cancels?.unsubscribe();
  }

  #onCancel({ run_id, attempt }: CancelRun): void {
    const copy = this.#running.get(run_id);
    if (copy && (attempt ?? copy.attempt) >= copy.attempt) {
      this.#running.delete(run_id);
      copy.reply = undefined;
      copy.controller.abort(new Error("the run is no longer wanted"));
    }
  }

  #onRequest(message: Msg): void {
    const context = message.json<Context>();
    this.#forgetOldRuns();
    this.answer(message.reply, heartbeat);
    const request = { attempt: context.attempt, reply: message.reply, deltas: 0 };
    const earlier = this.#running.get(context.run_id) ?? this.#finished.get(context.run_id);
    if (earlier) {
      // A repeated request gets what the copy has said so far, and from now on the rest.
      Object.assign(earlier, request);
      this.#sendDeltas(earlier, earlier.text);
      if (earlier.finished) this.#sendClosing(earlier, earlier.finished.answer);
      return;
    }
    const copy: Copy = { ...request, text: "", controller: new AbortController() };
    this.#running.set(context.run_id, copy);
    this.track(copy.controller, this.#execute(copy, new Run(context, copy.controller.signal)));
  }

  #forgetOldRuns(): void {
    for (const [runID, { finished }] of this.#finished) {
      if (this.#finished.size <= keepRuns && finished && performance.now() - finished.at < keepMs) break;
      this.#finished.delete(runID);
    }
  }

  async #execute(copy: Copy, run: Run): Promise<void> {
    const runID = run.context.run_id;
    const patienceMs = this.options.patienceMs ?? 600_000;
    const beating = setInterval(() => this.answer(copy.reply, heartbeat), heartbeatMs);
    const silence = setTimeout(() => copy.controller.abort(new Error(`the agent said nothing for ${patienceMs} ms`)), patienceMs);
    try {
      const answer = await this.#callHandler(copy, run, silence);
      this.#sendClosing(copy, answer);
      if (!answer.error) {
        copy.finished = { answer, at: performance.now() };
        this.#finished.set(runID, copy);
      }
    } catch (error) {
      if (run.signal.aborted) {
        // After a cancel from chatweir there is no subject to answer on. After a stop, another replica takes over.
        this.answer(copy.reply, { error: describe(run.signal.reason), retry: true });
      } else if (error instanceof Retry) {
        this.answer(copy.reply, { error: describe(error), retry: true, retry_after_ms: Math.ceil(error.afterMs) });
      } else {
        warn(`the run ${runID} failed:`, error);
        this.answer(copy.reply, { error: describe(error) });
      }
    } finally {
      clearInterval(beating);
      clearTimeout(silence);
      if (this.#running.get(runID) === copy) this.#running.delete(runID);
    }
  }

  async #callHandler(copy: Copy, run: Run, silence: NodeJS.Timeout): Promise<AgentAnswer> {
    const result = await unlessAborted(this.handler(run), run.signal);
    if (typeof result === "string") return { text: result };
    if (!result || !(Symbol.asyncIterator in result)) return result ?? {};

    const answer: AgentAnswer = {};
    const pieces = result[Symbol.asyncIterator]() as AsyncIterator<Reply, Reply>;
    try {
      for (;;) {
        const { value, done } = await unlessAborted(pieces.next(), run.signal);
        silence.refresh();
        if (typeof value === "string") {
          copy.text += value;
          this.#sendDeltas(copy, value);
        } else {
          Object.assign(answer, value);
        }
        if (done) return answer;
        await setImmediate(); // a generator that never waits must not starve pings and cancels
      }
    } finally {
      // This runs the generator's own finally blocks. It is not awaited, since the generator may hang.
      pieces.return?.().catch(() => {});
    }
  }

  #sendDeltas(copy: Copy, text: string): void {
    for (const delta of text.match(deltaPieces) ?? []) this.answer(copy.reply, { delta, seq: copy.deltas++ });
  }

  #sendClosing(copy: Copy, answer: AgentAnswer): void {
    this.answer(copy.reply, copy.deltas ? { ...answer, deltas: copy.deltas } : answer);
  }
}
