/**
 * Decides which of a tool's errors end the AI SDK's call. The AI SDK catches whatever a tool throws, shows it to the
 * model as text, and goes on. That suits an ordinary failure, but would hide a cancel, an interrupt or a bug.
 */

import { Failure } from "../index.ts";
import { cancellation } from "../operations.ts";
import type { Message } from "./provider.ts";

/** What the AI SDK passes to a tool's `execute`. */
export interface ToolCall {
  toolCallId: string;
  /** The calls that a model makes together get the same array. */
  messages: Message[];
  abortSignal?: AbortSignal | undefined;
}

/** The handler is told to stop, or its code or settings are wrong. No model can mend that. */
const ENDING_CODES = new Set(
  `abandoned cancelled handler-not-found http-denied in-body invalid-json invalid-name invalid-option queue-denied
  secret-denied too-many-pending`.split(/\s+/),
);

function isForModel(error: unknown): boolean {
  if (!(error instanceof Failure) || ENDING_CODES.has(error.code)) return false;
  // With this code, only an `interruptOn` event is not retryable. The other causes are a crash or a silent worker.
  return error.code !== "interrupted" || error.retryable;
}

/** The AI SDK writes a thrown value that is no `Error` as JSON for the model, outside its `try`. That throws the cause. */
class ToolError {
  constructor(readonly cause: unknown) {}

  toJSON(): never {
    throw this.cause;
  }
}

export class ToolErrors {
  readonly #batches = new WeakMap<Message[], AbortController>();
  readonly #byCallId = new Map<string, { messages: Message[]; error: unknown }>();
  readonly #beganInCleanUp = cancellation !== undefined;

  /** The AI SDK also drops what a callback throws, and a tool may catch a cancel. Neither lets the agent go on. */
  throwIfCancelled(): void {
    if (cancellation && !this.#beganInCleanUp) throw cancellation;
  }

  /** The signal fires when a tool that was called with this one ends the call, or when the caller's own signal does. */
  signalFor({ messages, toolCallId, abortSignal }: ToolCall): AbortSignal {
    this.#byCallId.delete(toolCallId);
    const batch = this.#batches.get(messages) ?? new AbortController();
    this.#batches.set(messages, batch);
    return abortSignal ? AbortSignal.any([abortSignal, batch.signal]) : batch.signal;
  }

  /** Returns what the tool must throw. */
  note({ messages, toolCallId, abortSignal }: ToolCall, error: unknown): unknown {
    if (isForModel(error) && !abortSignal?.aborted) return error;
    this.#byCallId.set(toolCallId, { messages, error });
    // A cancel reaches each running tool by itself, which may then clean up.
    if (!cancellation) this.#batches.get(messages)?.abort(error);
    // An approved tool runs before the first call of the model, where `streamText` would only log what was thrown.
    return hasPart(messages.at(-1), "tool-approval-response") ? error : new ToolError(error);
  }

  /** Throws an error that should have ended the call, but has got as far as the next prompt. */
  throwIfIn(prompt: Message[]): void {
    const last = prompt.at(-1);
    if (last?.role !== "tool" || typeof last.content === "string") return;
    for (const { toolCallId, output } of last.content) {
      const isError = (output as { type: string } | undefined)?.type === "error-text";
      const noted = isError && this.#byCallId.get(toolCallId as string);
      if (!noted) continue;
      // That array is the caller's own, who may try again with it.
      this.#batches.delete(noted.messages);
      throw noted.error;
    }
  }
}

function hasPart(message: Message | undefined, type: string): boolean {
  return Array.isArray(message?.content) && message.content.some((part) => part.type === type);
}
