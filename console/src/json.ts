/** JSON whose numbers keep their text: `9007199254740993` and `1.0` are shown as they were sent. */

import type { BlobHandle } from "./types.ts";

export interface ExactNumber {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | ExactNumber | Json[] | { [key: string]: Json };

interface WithSourceText {
  parse(text: string, revive: (key: string, value: unknown, context?: { source?: string }) => unknown): unknown;
  rawJSON(text: string): ExactNumber;
  isRawJSON?(value: unknown): boolean;
}
const native = JSON as unknown as WithSourceText;

export function parse<T>(text: string): T {
  return native.parse(text, (_, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? native.rawJSON(context.source)
      : value,
  ) as T;
}

export function isExact(value: unknown): value is ExactNumber {
  return native.isRawJSON?.(value) ?? false;
}

export function isObject(value: Json | undefined): value is { [key: string]: Json } {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isExact(value);
}

/** For the host's own amounts, which it writes as `2.0`. */
export function numberOf(value: Json | undefined): number {
  return Number(isExact(value) ? value.rawJSON : (value ?? 0));
}

/** A string without its quotes, and anything else as JSON. */
export function textOf(value: Json | undefined): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

export function isBlob(value: Json): value is Json & BlobHandle {
  return (
    isObject(value) &&
    typeof value.$blob === "string" &&
    typeof value.bytes === "number" &&
    typeof value.type === "string"
  );
}

/** What someone typed into a field. Nothing is `null`. */
export function typed(what: string, text: string): Json {
  try {
    return parse(text.trim() || "null");
  } catch (error) {
    throw new Error(`${what} is not JSON. Put text in double quotes. (${(error as Error).message})`);
  }
}
