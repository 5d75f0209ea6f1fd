// What agents and connectors share: subscriptions, work under way, and an orderly stop.

import type { Msg, Subscription } from "@nats-io/transport-node";
import type { Client } from "./client.js";

/** Replicas subscribe in this group, so that only one of them gets a request. */
const queueGroup = "chatweir";

export function describe(error: unknown): string {
  return String(error).slice(0, 1000);
}

export function warn(what: string, error?: unknown): void {
  console.warn(`chatweir: ${what}`, error ?? "");
}

/** Resolves once the signal is aborted. */
export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", () => resolve(), { once: true });
  });
}

/** Settles as the work does, or rejects once the signal is aborted, whether or not the work heeds it. */
export async function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal): Promise<T> {
  let onAbort = () => {};
  const abortion = new Promise<never>((_, reject) => {
    onAbort = () => reject(signal.reason as Error);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort);
  });
  try {
    return await Promise.race([abortion, work]);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

/** Waits for the work, but for no more than some milliseconds, and ignores its failure. */
export async function within(milliseconds: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work.catch(() => {}), new Promise((resolve) => (timer = setTimeout(resolve, milliseconds)))]);
  clearTimeout(timer);
}

/** Something that Client.serve runs. */
export abstract class Service {
  protected client!: Client;
  #intake: Subscription[] = [];
  #work = new Map<AbortController, Promise<void>>();

  /** Subscribes, and then does any work that no request asks for, until the signal. A failure ends Client.serve. */
  abstract start(client: Client, stopping: AbortSignal): void | Promise<void>;

  /** Takes no more requests, gives those under way some milliseconds to end, and aborts the rest. */
  async stop(drainMs: number): Promise<void> {
    // Draining hands over what NATS has already sent here. Without a connection there is none.
    await within(1000, Promise.all(this.#intake.splice(0).map((subscription) => subscription.drain())));
    await within(drainMs, Promise.all(this.#work.values()));
    for (const controller of this.#work.keys()) controller.abort(new Error("the process is stopping"));
    await within(1000, Promise.all(this.#work.values()));
  }

  /** Shares the requests on a subject with the other replicas, until the stop. */
  protected take(subject: string, handle: (message: Msg) => void): void {
    this.#intake.push(this.subscribe(subject, handle, queueGroup));
  }

  protected subscribe(subject: string, handle: (message: Msg) => void, queue?: string): Subscription {
    const callback = (error: Error | null, message: Msg) => {
      try {
        if (error) throw error;
        handle(message);
      } catch (failure) {
        warn(`a message on ${subject} was not handled:`, failure);
      }
    };
    return this.client.nats.subscribe(this.client.subject(subject), { queue, callback });
  }

  /** Keeps track of work that the controller can abort. */
  protected track(controller: AbortController, work: Promise<void>): void {
    const settled = work.catch((error: unknown) => warn("a request failed:", error));
    this.#work.set(controller, settled.finally(() => this.#work.delete(controller)));
  }

  /** Answers a request. One that is lost with the connection is a time-out to chatweir, which knows what to do. */
  protected answer(reply: string | undefined, message: object): void {
    if (reply && !this.client.nats.isClosed()) this.client.nats.publish(reply, JSON.stringify(message));
  }
}
