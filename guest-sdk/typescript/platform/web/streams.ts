/** The Streams standard, from `web-streams-polyfill`. */

import * as streams from "web-streams-polyfill";
import type { Bytes } from "./bytes.ts";

export const streamClasses: Record<string, { prototype: object }> = { ...streams };

/** Whether anything has been read from the stream. The standard gives no way to ask, so this reads the package's field. */
export function isDisturbed(stream: ReadableStream): boolean {
  return (stream as { _disturbed?: boolean })._disturbed === true;
}

/** Returns a stream that calls `next` only when it is read, until that returns `null`. It takes each chunk's buffer over. */
export function byteStream(
  next: () => Bytes | null | Promise<Bytes | null>,
  cancel?: () => void,
): ReadableStream<Bytes> {
  let isCancelled = false;
  return new ReadableStream({
    type: "bytes",
    async pull(controller): Promise<void> {
      const chunk = await next();
      if (isCancelled) return;
      if (chunk) return controller.enqueue(chunk);
      controller.close();
      controller.byobRequest?.respond(0);
    },
    cancel(): void {
      isCancelled = true;
      cancel?.();
    },
  });
}

/** Returns a stream of a copy of the bytes. */
export function streamOf(bytes: Uint8Array): ReadableStream<Bytes> {
  const chunks = bytes.length > 0 ? [bytes] : [];
  return byteStream(() => chunks.pop()?.slice() ?? null);
}
