/** Writes to the descriptors of standard output and standard error, as loggers do. A handler has no others. */

import { nextTick } from "../../../src/loop.ts";
import { unsupportedError } from "../unsupported.ts";
import { checkFunction } from "./errors.ts";

type Callback = (error: null, ...results: unknown[]) => void;

function streamOf(name: string, descriptor: unknown): { write(chunk: Uint8Array): unknown } {
  if (descriptor !== 1 && descriptor !== 2) throw unsupportedError(`fs.${name}`);
  return globals.process[descriptor === 1 ? "stdout" : "stderr"];
}

const globals = globalThis as unknown as {
  process: Record<"stdout" | "stderr", { write(chunk: Uint8Array): unknown }>;
  Buffer: { from(text: string, encoding: unknown): Uint8Array };
};

/** After text come a position and an encoding. After bytes come an offset and a length, or an object of those. */
function bytesOf(data: string | ArrayBufferView, [first, second]: unknown[]): Uint8Array {
  if (typeof data === "string") return globals.Buffer.from(data, second);
  const range = (typeof first === "object" && first) || { offset: first, length: second };
  const { offset, length } = range as { offset?: number; length?: number };
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    .subarray(offset)
    .subarray(0, length ?? undefined);
}

function send(name: string, descriptor: unknown, data: string | ArrayBufferView, rest: unknown[]): number {
  const stream = streamOf(name, descriptor);
  const bytes = bytesOf(data, rest);
  stream.write(bytes);
  return bytes.length;
}

export function writeSync(descriptor: unknown, data: string | ArrayBufferView, ...rest: unknown[]): number {
  return send("writeSync", descriptor, data, rest);
}

export function write(descriptor: unknown, data: string | ArrayBufferView, ...rest: unknown[]): void {
  const callback = rest.pop() as Callback;
  checkFunction("callback", callback);
  const length = send("write", descriptor, data, rest);
  nextTick(() => callback(null, length, data));
}

/** Nothing is buffered, so there is nothing to flush. */
export function fsyncSync(descriptor: unknown): void {
  streamOf("fsyncSync", descriptor);
}

export function fsync(descriptor: unknown, callback: Callback): void {
  streamOf("fsync", descriptor);
  checkFunction("callback", callback);
  nextTick(() => callback(null));
}
