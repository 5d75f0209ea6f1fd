// A connector carries a platform's messages to chatweir, and tells the truth about each send.

import type { Msg } from "@nats-io/transport-node";
import { address, type Client } from "./client.js";
import { Service, unlessAborted, warn } from "./service.js";
import type { ConnectorAnswer, Event, Part, Typing } from "./types.js";

/** Throw it when the platform will never take this part. The code is one word, such as no_such_chat. */
export class Rejected extends Error {
  override name = "Rejected";
  constructor(readonly code: string) {
    super(code);
  }
}

/**
 * Throw it only when nothing can be visible, since the part is then sent again.
 * afterMs is the wait that the platform asks for. account says that no send can work for now.
 */
export class NotDispatched extends Error {
  override name = "NotDispatched";
  constructor(readonly code: string, readonly options: { afterMs?: number; account?: boolean } = {}) {
    super(code);
  }
}

type Result = string | number | ConnectorAnswer | undefined | void;

/**
 * It makes one try, and returns the platform's id of the message, a whole answer, or nothing if there is no id.
 * An error other than Rejected and NotDispatched is reported as unknown. The signal is aborted at the part's deadline.
 */
export type Op = (part: Part, signal: AbortSignal) => Result | Promise<Result>;

export interface ConnectorOptions {
  send: Op;
  /** It is resumed once its event is on chatweir's disk, so the line after the yield may acknowledge to the platform. */
  receive?: (stopping: AbortSignal) => AsyncIterable<Event>;
  edit?: Op;
  delete?: Op;
  react?: Op;
  /** It returns nothing when it can't tell, and throws NotDispatched only after a complete search. */
  reconcile?: Op;
  typing?: (typing: Typing) => unknown;
  /** While it returns false, chatweir holds its sends back. */
  ready?: () => boolean;
}

const opNames = ["send", "edit", "delete", "react", "reconcile"] as const;

/** Serves an account, written as channel.account, that has `connector: nats` in chatweir's config. */
export class Connector extends Service {
  constructor(readonly account: string, private readonly options: ConnectorOptions) {
    super();
  }

  override async start(client: Client, stopping: AbortSignal): Promise<void> {
    this.client = client;
    const prefix = `out.${address(this.account)}`;
    for (const name of opNames) {
      const op = this.options[name];
      if (op) this.take(`${prefix}.${name}`, (message) => this.#onOp(name, op, message));
    }
    this.take(`${prefix}.typing`, (message) => {
      Promise.resolve(this.options.typing?.(message.json<Typing>())).catch((error: unknown) => warn("typing failed:", error));
    });
    this.take(`${prefix}.ping`, (message) => {
      if (this.options.ready?.() ?? true) this.answer(message.reply, { status: "ok" });
    });
    for await (const event of this.options.receive?.(stopping) ?? []) {
      await client.publish(this.account, event, stopping);
    }
  }

  #onOp(name: string, op: Op, message: Msg): void {
    const controller = new AbortController();
    const answered = attempt(name, op, message.json<Part>(), controller).then((answer) => this.answer(message.reply, answer));
    this.track(controller, answered);
  }
}

async function attempt(name: string, op: Op, part: Part, controller: AbortController): Promise<ConnectorAnswer> {
  const msLeft = Date.parse(part.deadline) - Date.now();
  if (msLeft <= 0) {
    // To reconcile, not_dispatched would claim that a search found nothing.
    return { status: name === "reconcile" ? "unknown" : "not_dispatched", code: "deadline" };
  }
  const deadline = setTimeout(() => controller.abort(new DOMException("the part's deadline has passed", "TimeoutError")), msLeft);
  try {
    const result = await unlessAborted(op(part, controller.signal), controller.signal);
    if (result === undefined || result === null) return { status: name === "reconcile" ? "unknown" : "sent" };
    return typeof result === "object" ? result : { status: "sent", message_id: String(result) };
  } catch (error) {
    if (error instanceof Rejected) return { status: "rejected", code: error.code };
    if (error instanceof NotDispatched) {
      const { afterMs, account } = error.options;
      return { status: "not_dispatched", code: error.code, retry_after_ms: afterMs && Math.ceil(afterMs), scope: account ? "account" : undefined };
    }
    warn(`${name} of the delivery ${part.delivery_id} may or may not have had its effect:`, error);
    // Only the name goes to chatweir: an HTTP library's message may hold an address with the bot's token.
    return { status: "unknown", error: error instanceof Error ? error.name : "an error" };
  } finally {
    clearTimeout(deadline);
  }
}
