import { clearTimeout, setTimeout, type Timeout } from "../../../../src/timers.ts";
import { checkFunction, invalidType, outOfRange } from "../errors.ts";
import { Socket } from "../sockets.ts";
import type { RequestOptions } from "./options.ts";

export function checkTimeout(timeout: unknown): void {
  if (typeof timeout !== "number") throw invalidType("timeout", "of type number", timeout);
  if (!(timeout >= 0 && Number.isFinite(timeout))) throw outOfRange("timeout", "a non-negative finite number", timeout);
}

/**
 * Stands for the host's connection during one request. It looks like a socket that an agent has kept alive: it is
 * connected from the start, and stays open when the reply ends. It carries no bytes, but it does time out.
 */
export class RequestSocket extends Socket {
  timeout: number | undefined;
  #timer: Timeout | undefined;
  #isReleased = false;

  constructor(readonly target: RequestOptions) {
    super();
    if (target.protocol === "https:") Object.assign(this, { encrypted: true, authorized: true });
    if (target.timeout) this.setTimeout(target.timeout);
  }

  override _read(): void {}

  setTimeout(timeout: number, callback?: () => void): this {
    checkTimeout(timeout);
    this.timeout = timeout;
    clearTimeout(this.#timer);
    this.#timer = timeout > 0 && !this.#isReleased ? setTimeout(() => this.emit("timeout"), timeout) : undefined;
    if (callback === undefined) return this;
    checkFunction("callback", callback);
    return timeout > 0 ? this.once("timeout", callback) : this.removeListener("timeout", callback);
  }

  noteActivity(): void {
    this.#timer?.refresh();
  }

  /** The request is over, so the socket can no longer time out. */
  release(): void {
    this.#isReleased = true;
    clearTimeout(this.#timer);
  }
}
