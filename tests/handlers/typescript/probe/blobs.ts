// The bodies of the probe's steps for blobs.

import { ensureOk } from "@stepwell/sdk";

const SHOWN_BYTES = 64;

export const BLOB_STEPS = {
  async "put-blob"(attempt, op, blob) {
    return attempt.putBlob(await source(attempt, op, blob), { type: op.type });
  },

  async "get-blob"(attempt, op, blob) {
    const range = op.range && [op.range[0], op.range[1] ?? undefined];
    const { body, headers } = await attempt.getBlob(blob, { range });
    let bytes = 0;
    let head = Buffer.alloc(0);
    let tail = head;
    for await (const chunk of body) {
      if (bytes < SHOWN_BYTES) head = Buffer.concat([head, chunk.subarray(0, SHOWN_BYTES - bytes)]);
      tail = Buffer.concat([tail, chunk.subarray(-SHOWN_BYTES)]).subarray(-SHOWN_BYTES);
      bytes += chunk.length;
    }
    return { bytes, type: headers.get("content-type"), head: head.toString("hex"), tail: tail.toString("hex") };
  },

  async "send-blob"(attempt, op, blob) {
    const { body } = await attempt.getBlob(blob);
    return (await ensureOk(fetch(op.url, { method: "POST", body }))).text();
  },
};

async function source(attempt, op, blob) {
  if (op.url) return (await ensureOk(fetch(op.url))).body;
  if (blob) return (await attempt.getBlob(blob)).body;
  return op.text ?? pattern(op.bytes);
}

/** Byte i is `i % 251`. A chunk holds whole periods, so that every chunk is the same. */
async function* pattern(bytes) {
  const period = Uint8Array.from({ length: 251 }, (_, index) => index);
  const chunk = Buffer.concat(Array(262).fill(period));
  for (let left = bytes; left > 0; left -= chunk.length) yield chunk.subarray(0, left);
}
