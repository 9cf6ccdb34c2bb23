/** The listeners of `onAsk`. Each waits for an event of its type, runs its answer function, and waits again. */

import { promiseState } from "stepwell:engine";
import * as host from "stepwell:task/operations@1.0.0";
import { fromHandler } from "./errors.ts";
import { Failure } from "./failure.ts";
import { currentFrame, type Frame, runInFrame } from "./frame.ts";
import { decode, encode } from "./json.ts";
import {
  abandon,
  begin,
  cancellation,
  crash,
  endWhenStuck,
  inHandlerCode,
  type Pending,
  resultOf,
} from "./operations.ts";
import { currentLifetime } from "./sides.ts";

export type Answer = (payload: never) => unknown;

const PENDING = 0;
const FULFILLED = 1;
/** Only a change to the code can mend these, so they block the run instead of refusing the ask. */
const MISTAKES = ["bug", "invalid-option"];

/** One call of an answer function, which its code has in its frame. It has no `result` until the function returns. */
interface Call {
  result?: Promise<unknown>;
}
const CALL = {};

const listeners = new Map<string, Listener>();
/** What an answer function threw, if that blocks the run. */
let bug: { error: unknown } | undefined;

class Listener implements Pending {
  readonly #type: string;
  readonly #answer: Answer;
  readonly #frame: Frame;
  /** A run is told of a cancel once, so a listener that clean-up has added is not ended by it. */
  readonly #isCleanUp = cancellation !== undefined;
  readonly #ended = Promise.withResolvers<void>();
  #wait: bigint | undefined;
  #open: { event: string; result: Promise<unknown> } | undefined;
  #isStopping = false;

  constructor(type: string, answer: Answer, frame: Frame) {
    this.#type = type;
    this.#frame = frame;
    this.#answer = answer;
  }

  wait(): void {
    this.#wait = begin(() => host.waitForEvent(this.#type, this.#type, undefined, `{"answers":true}`), this);
  }

  finish(outcome: host.Outcome): void {
    this.#wait = undefined;
    if (this.#isCancelled()) {
      this.#end();
      return;
    }
    try {
      const { id, payload } = resultOf<host.Event[]>(outcome)[0] as host.Event;
      const result = this.#call(payload);
      const deliver = (): void => this.deliver();
      this.#open = { event: id, result };
      result.then(deliver, deliver);
      deliver();
    } catch (error) {
      crash(error);
    }
  }

  /** Returns the function's own promise, since one that is made from it would settle later. */
  #call(payload: string): Promise<unknown> {
    const call: Call = {};
    const frame = { stores: new Map(this.#frame.stores).set(CALL, call) };
    try {
      call.result = Promise.resolve(runInFrame(frame, () => this.#answer(decode<never>(payload))));
    } catch (error) {
      call.result = Promise.reject(error);
    }
    return call.result;
  }

  /** If the answer function has ended, hands its outcome to the host, and waits for the next ask. */
  deliver(): void {
    if (!this.#open) return;
    const { event, result } = this.#open;
    const [state, value] = promiseState(result);
    if (state === PENDING) return;
    this.#open = undefined;
    try {
      const outcome = state === FULFILLED ? reply(value) : refusal(value);
      inHandlerCode(() => host.answer(event, outcome));
      if (this.#isStopping || this.#isCancelled()) this.#end();
      else this.wait();
    } catch (error) {
      bug ??= { error };
      crash(error);
    }
  }

  /** Resolves once the answer that is under way, if any, has been given. */
  stop(): Promise<void> {
    this.#isStopping = true;
    if (this.#wait !== undefined && abandon(this.#wait)) this.#end();
    return this.#ended.promise;
  }

  #isCancelled(): boolean {
    return cancellation !== undefined && !this.#isCleanUp;
  }

  #end(): void {
    if (this.#isCancelled()) endWhenStuck(cancellation);
    listeners.delete(this.#type);
    this.#ended.resolve();
  }
}

/** A value that cannot be JSON is a refusal, as the host makes of one that is too large. */
function reply(value: unknown): host.Completion {
  try {
    return { tag: "ok", val: encode("the reply", value) };
  } catch (failure) {
    return { tag: "err", val: fromHandler(failure) };
  }
}

/** Throws what is no refusal, but a bug. */
function refusal(error: unknown): host.Completion {
  if (!(error instanceof Failure) || MISTAKES.includes(error.code)) throw error;
  return { tag: "err", val: fromHandler(error) };
}

export function listen(type: string, answer: Answer, frame: Frame): void {
  if (typeof answer !== "function") throw new TypeError(`the answer to "${type}" must be a function`);
  if (listeners.has(type) && !currentLifetime()) {
    throw new Failure("invalid-option", `asks of the type "${type}" already have an answer function`);
  }
  const listener = new Listener(type, answer, frame);
  listener.wait();
  listeners.set(type, listener);
}

/** The refusal in an answer is thrown, since a rejection that nothing awaits would go unnoticed. */
export function finishAsks(): Promise<void> {
  const call = currentFrame().stores?.get(CALL) as Call | undefined;
  if (call && !currentLifetime() && (!call.result || promiseState(call.result)[0] === PENDING)) {
    const message = "an answer cannot call `finishAsks`, which would wait for that answer; call it in the handler";
    throw new Failure("invalid-option", message);
  }
  return stopListeners();
}

async function stopListeners(): Promise<void> {
  if (currentLifetime())
    throw new Failure("in-body", "a step's body cannot call `finishAsks`; call it in handler code");
  await Promise.all(Array.from(listeners.values(), (listener) => listener.stop()));
}

/**
 * An async answer function that wakes other code and then returns is heard of only after that code has run. If that code
 * continues as new, nothing runs after it. So this gives such answers first, and throws the bug of one that has failed.
 */
export function deliverEndedAnswers(): void {
  if (currentLifetime()) return;
  for (const listener of listeners.values()) listener.deliver();
  if (bug) throw bug.error;
}
