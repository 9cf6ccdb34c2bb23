/** Turns what a task's function returns or throws into the answer that the host gets. */

import { StepwellError } from "../errors.ts";
import { Failure } from "../failure.ts";
import { encodeResult } from "../json.ts";
import type { Schema } from "../schemas.ts";

/** The host's limit for a result. */
const RESULT_BYTES = 1 << 20;
/** The host keeps no more of a message, a stack or details. */
const TEXT_LENGTH = 16 << 10;
const BLOB_REFUSALS = ["blob-not-found", "forbidden", "invalid-range", "quota-exceeded", "too-large"];
const USE_A_BLOB = "store large or binary data with task.putBlob, and return the blob's handle";

export interface Outcome {
  kind: "result" | "error";
  json: string;
  bytes: number;
}

type Fields = Omit<Schema<"TaskFailure">, "retryable"> & { retryable: boolean };

const ENCODER = new TextEncoder();

export function returned(value: unknown): Outcome {
  let result: Outcome;
  try {
    result = outcome("result", encodeResult(value));
  } catch (error) {
    const message = `the task's result cannot be JSON: ${describe(error)}; ${USE_A_BLOB}`;
    return failed({ code: "invalid-json", message, retryable: false });
  }
  if (result.bytes <= RESULT_BYTES) return result;
  const message = `the task's result has ${result.bytes} bytes, and may have ${RESULT_BYTES}; ${USE_A_BLOB}`;
  return failed({ code: "too-large", message, retryable: false });
}

/** As in a step's body, a `Failure` counts even if a library has wrapped it, and anything else is worth a retry. */
export function thrown(error: unknown): Outcome {
  try {
    const causes = chain(error);
    const failure = causes.find((cause) => cause instanceof Failure) ?? refusalOfBlob(causes);
    if (!failure) {
      return failed({
        code: "error",
        message: causes.map(describe).join(": "),
        retryable: true,
        stack: framesOf(error),
      });
    }
    const { code, message, retryable, details, retry_after_ms: delay } = failure;
    const retry_after_ms = Number.isFinite(delay) ? Math.max(Math.ceil(delay as number), 0) : undefined;
    return failed({ code, message, retryable, details: storable(details), stack: framesOf(failure), retry_after_ms });
  } catch {
    return failed({ code: "error", message: "the task threw a value that cannot be read", retryable: true });
  }
}

/** As in a step's body, a blob's refusal keeps its code, and only a full quota is worth a retry. */
function refusalOfBlob(causes: unknown[]): InstanceType<typeof Failure> | undefined {
  const refusal = causes.find((cause) => cause instanceof StepwellError);
  if (!refusal || !BLOB_REFUSALS.includes(refusal.code)) return undefined;
  return new Failure(refusal.code, refusal.message, { retryable: refusal.code === "quota-exceeded" });
}

/** Describes a failure for the log. Its texts may come from a task's input, so they must not steer a terminal. */
export function inWords({ json }: Outcome): string {
  const { code, message, stack }: Fields = JSON.parse(json);
  return `${code}: ${message}${stack ? `\n${stack}` : ""}`.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

export function failed({ code, message, retryable, stack, ...rest }: Fields): Outcome {
  const texts = { code: fit(code), message: fit(message), stack: stack && fit(stack) };
  return outcome("error", encodeResult({ ...texts, retryable: Boolean(retryable), ...rest }));
}

/** Returns what to answer in place of an outcome that the host has refused, so that the call does not wait in vain. */
export function inPlaceOf({ kind, json }: Outcome, code: string, reason: string): Outcome {
  if (kind === "result") {
    return failed({ code, message: `the host refused the task's result: ${reason}`, retryable: false });
  }
  const first = JSON.parse(json) as Fields;
  const message = `the host refused the task's failure (${reason}), which was ${first.code}: ${first.message}`;
  return failed({ code: "error", message, retryable: first.retryable });
}

function outcome(kind: Outcome["kind"], json: string): Outcome {
  return { kind, json, bytes: ENCODER.encode(json).length };
}

/** The host refuses text that has half of a surrogate pair. */
function fit(text: unknown): string {
  return String(text).slice(0, TEXT_LENGTH).toWellFormed();
}

function storable(details: unknown): unknown {
  try {
    const json = encodeResult(details);
    return json.length > TEXT_LENGTH ? fit(json) : details;
  } catch (error) {
    return fit(`the failure's details cannot be JSON: ${describe(error)}`);
  }
}

/** An error and its causes, which may go round in a circle. A failed connection has one for each address that it tried. */
function chain(error: unknown): unknown[] {
  const causes = new Set([error]);
  for (const cause of causes) {
    if (causes.size > 16) break;
    if (cause instanceof Error && cause.cause !== undefined) causes.add(cause.cause);
    if (cause instanceof AggregateError && cause.errors.length > 0) causes.add(cause.errors[0]);
  }
  return [...causes];
}

function describe(error: unknown): string {
  try {
    if (error instanceof Error) return `${error.name}: ${error.message}`;
    return typeof error === "object" ? encodeResult(error) : String(error);
  } catch {
    return "a value that cannot be shown";
  }
}

/** The journal keeps a stack's frames, without the message. */
function framesOf(error: unknown): string | undefined {
  if (!(error instanceof Error) || typeof error.stack !== "string") return undefined;
  return error.stack.match(/(?<=^ {4})at .*/gm)?.join("\n");
}
