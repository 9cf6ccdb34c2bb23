/** `MessageChannel`. Both of its ports are in this instance, and a message arrives as an immediate does. */

import { addImmediate } from "../../src/loop.ts";
import { cloneAndTransfer } from "./clone.ts";
import { defineHandlerProperty, type Event, EventTarget, MessageEvent } from "./events.ts";

const KEY = Symbol("key");

let entangle: (first: MessagePort, second: MessagePort) => void;

export class MessagePort extends EventTarget {
  #other: MessagePort | undefined;
  /** The messages that have come before `start`. */
  #held: Event[] | undefined = [];

  static {
    entangle = (first, second) => {
      first.#other = second;
      second.#other = first;
    };
    defineHandlerProperty(MessagePort.prototype, "message");
    defineHandlerProperty(MessagePort.prototype, "messageerror");
  }

  constructor(key?: symbol) {
    if (key !== KEY) throw new TypeError("Illegal constructor");
    super();
  }

  /** As in Node.js, listening for messages starts the port. */
  override addEventListener(...values: Parameters<EventTarget["addEventListener"]>): void {
    super.addEventListener(...values);
    if (values[0] === "message") this.start();
  }

  postMessage(message: unknown, options?: Iterable<unknown> | { transfer?: Iterable<unknown> }): void {
    const transfer = [...((options && Symbol.iterator in options ? options : options?.transfer) ?? [])];
    const isPort = (object: unknown): boolean => object instanceof MessagePort;
    const data = cloneAndTransfer(message, transfer, isPort);
    if (this.#other) this.#other.#receive(new MessageEvent("message", { data, ports: transfer.filter(isPort) }));
  }

  #receive(event: Event): void {
    if (this.#held) this.#held.push(event);
    else addImmediate(() => this.dispatchEvent(event));
  }

  start(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const event of held) this.#receive(event);
  }

  close(): void {
    if (this.#other) this.#other.#other = undefined;
    this.#other = undefined;
  }

  // No port keeps a run from ending, so Node's methods for that have nothing to do.
  ref(): void {}
  unref(): void {}
}

export class MessageChannel {
  readonly port1: MessagePort = new MessagePort(KEY);
  readonly port2: MessagePort = new MessagePort(KEY);

  constructor() {
    entangle(this.port1, this.port2);
  }
}
