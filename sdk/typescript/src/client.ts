// The connection to chatweir: it publishes events, sends messages, and runs agents and connectors.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { RequestError, TimeoutError, connect as connectNATS } from "@nats-io/transport-node";
import type { NatsConnection, NodeConnectionOptions } from "@nats-io/transport-node";
import { FileError, upload, type FileContent } from "./files.js";
import { aborted, describe, warn, within, type Service } from "./service.js";
import type { Event, Media, SendAnswer, SendRequest } from "./types.js";

const answerMs = 5000;
/** A send request may wait for a takeover, and then for its platform. */
const sendAnswerMs = 20_000;
const sendRetryMs = 60_000;

/** A send request was refused, failed, or is in doubt. Repeating it with the same key sends nothing twice. */
export class SendError extends Error {
  override name = "SendError";
  constructor(readonly answer: SendAnswer, readonly idempotencyKey: string) {
    super([answer.status, answer.reason, answer.error].filter(Boolean).join(": "));
  }
}

export interface ConnectOptions {
  /** nats://[USER:PASSWORD@]HOST:PORT, or several with commas. By default it is NATS_URL. */
  url?: string;
  namespace?: string;
  /** These go to the NATS client. */
  nats?: NodeConnectionOptions;
}

export interface ServeOptions {
  /** It ends the serving, in place of SIGTERM and SIGINT. */
  signal?: AbortSignal;
  /** How long work under way then gets to end. A run that needs longer is handed back to chatweir. */
  drainMs?: number;
}

/** Returns an account as subjects have it. */
export function address(account: string): string {
  if (!/^[\w-]+\.[\w-]+$/.test(account)) throw new TypeError(`"${account}" is no account; write it as channel.account`);
  return account.toLowerCase();
}

function pauseMs(failures: number): number {
  return Math.min(100 * 2 ** failures, 2000);
}

/** connect makes one. To use a NATS connection of your own, make it yourself. */
export class Client {
  constructor(readonly nats: NatsConnection, readonly namespace = "chatweir") {}

  subject(rest: string): string {
    return `${this.namespace}.${rest}`;
  }

  /** Resolves once the event is on disk, however long that takes. chatweir drops a repeat by the event's id. */
  async publish(account: string, event: Event, signal?: AbortSignal): Promise<void> {
    const subject = `raw.${address(account)}`;
    for (let failures = 0; ; failures++) {
      signal?.throwIfAborted();
      const acknowledgement = await this.#request<{ seq: number }>(subject, JSON.stringify(event));
      if (acknowledgement.seq && !acknowledgement.error) return;
      warn("an event is not stored yet, and is offered again:", acknowledgement.error);
      await sleep(pauseMs(failures), undefined, { signal });
    }
  }

  /** Sends a message that answers none, once, through any restart. With wait, it resolves when the message has ended. */
  async send(account: string, request: SendRequest): Promise<SendAnswer> {
    const subject = `send.${address(account)}`;
    const key = String(request.idempotency_key || randomUUID());
    // It is stored first and awaited second, so that an outage is not taken for a long wait.
    let answer = await this.#send(subject, { ...request, idempotency_key: key, wait: false });
    while (request.wait && answer.status === "queued") {
      const later = await this.#send(subject, { ...request, idempotency_key: key });
      if (later.reason !== "unavailable") answer = later;
    }
    if (!["queued", "sent", "suppressed"].includes(answer.status)) throw new SendError(answer, key);
    return answer;
  }

  async #send(subject: string, request: SendRequest): Promise<SendAnswer> {
    const deadline = performance.now() + sendRetryMs;
    for (let failures = 0; ; failures++) {
      const got = await this.#request<SendAnswer>(subject, JSON.stringify(request), sendAnswerMs);
      const answer = (got.status ? got : { ...got, status: "unknown", reason: "unavailable", payload_outcomes: [] }) as SendAnswer;
      if (answer.reason !== "unavailable" || performance.now() > deadline) return answer;
      await sleep(pauseMs(failures));
    }
  }

  /** Stores a file on an account, and returns it for the media of a send or an event. */
  async upload(account: string, content: FileContent, name: string, contentType?: string): Promise<Media> {
    const place = await this.#request<{ upload_url: string }>(`upload.${address(account)}`, "");
    if (!place.upload_url) throw new FileError(describe(place.error));
    return upload(place.upload_url, content, name, contentType);
  }

  /** Returns the answer to a request, or only an error if none came and another try may bring one. */
  async #request<Answer>(subject: string, data: string, timeout = answerMs): Promise<Partial<Answer> & { error?: unknown }> {
    try {
      return (await this.nats.request(this.subject(subject), data, { timeout })).json();
    } catch (error) {
      if (this.nats.isClosed() || !(error instanceof RequestError || error instanceof TimeoutError)) throw error;
      return { error: `chatweir gave no answer on ${this.subject(subject)} (${describe(error)})` } as Partial<Answer> & { error: string };
    }
  }

  /** Runs agents and connectors until SIGTERM or SIGINT, and then lets their work end. */
  async serve(services: Service | Service[], { signal, drainMs = 10_000 }: ServeOptions = {}): Promise<void> {
    const all = [services].flat();
    const stopping = new AbortController();
    const stop = () => stopping.abort();
    const signals = signal ? [] : ["SIGTERM", "SIGINT"];
    for (const name of signals) process.on(name, stop);
    try {
      await new Promise<void>((resolve, reject) => {
        void aborted(signal ?? stopping.signal).then(resolve);
        void this.nats.closed().then((error) => reject(error ?? new Error("the connection to NATS was closed")));
        for (const service of all) Promise.resolve(service.start(this, stopping.signal)).catch(reject);
      });
    } finally {
      for (const name of signals) process.off(name, stop); // so that a second signal ends the process at once
      stop();
      await Promise.all(all.map((service) => service.stop(drainMs)));
    }
  }

  async close(): Promise<void> {
    await within(1000, this.nats.flush());
    await this.nats.close();
  }
}

/** Connects to chatweir's NATS. It waits for the server, and outlasts its restarts. */
export async function connect({ url, namespace, nats }: ConnectOptions = {}): Promise<Client> {
  const servers = (url || process.env.NATS_URL || "127.0.0.1:4222").split(",").map((server) => server.trim());
  const addresses = servers.map((server) => new URL(server.includes("://") ? server : `nats://${server}`));
  const settings: NodeConnectionOptions = {
    servers: addresses.map(({ host }) => host), maxReconnectAttempts: -1, reconnectTimeWait: 500, waitOnFirstConnect: true,
  };
  const [first] = addresses;
  if (first?.protocol === "tls:") settings.tls = {};
  if (first?.password) {
    const user = decodeURIComponent(first.username);
    // chatweir lets a user get answers only under an inbox of its own name.
    Object.assign(settings, { user, pass: decodeURIComponent(first.password), inboxPrefix: `_INBOX_${user}` });
  } else if (first?.username) {
    settings.token = decodeURIComponent(first.username);
  }
  return new Client(await connectNATS({ ...settings, ...nats }), namespace);
}

/** Connects, and runs agents and connectors until SIGTERM or SIGINT. It is all that most programs need. */
export async function serve(services: Service | Service[], options: ConnectOptions & ServeOptions = {}): Promise<void> {
  const client = await connect(options);
  try {
    await client.serve(services, options);
  } finally {
    await client.close();
  }
}
