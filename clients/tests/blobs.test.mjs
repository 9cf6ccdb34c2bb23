// The blobs of the client that is installed in $INSTALLED, against a real host. scripts/check-clients runs this.

import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { Client, gate, proxy } from "./support.mjs";

const host = await new Host().serve("--token", "sesame");
after(() => host.close());
const settings = { url: host.url, token: "sesame" };
const client = new Client(settings);
const BINARY = "application/octet-stream";

function* throughOneBuffer(bytes) {
  const buffer = new Uint8Array(1);
  for (const byte of bytes) yield buffer.fill(byte);
}

test("text, bytes and each kind of stream come back as they were, with their type", async () => {
  const bytes = new TextEncoder().encode("café");
  for (const [data, type] of [
    ["café", "text/plain; charset=utf-8"],
    [Buffer.from("(café)").subarray(1, -1), BINARY],
    [bytes.buffer, BINARY],
    [new Blob([bytes], { type: "text/csv" }), "text/csv"],
    [new Response(bytes).body, BINARY],
    [Readable.from(["ca", "", Buffer.from("fé")]), BINARY],
    [["ca", "fé"].values(), BINARY],
    [throughOneBuffer(bytes), BINARY],
  ]) {
    const handle = await client.putBlob(data);
    assert.deepEqual(handle, { $blob: handle.$blob, bytes: 5, type });
    assert.equal(await (await client.getBlob(handle)).text(), "café");
  }
  const empty = await client.putBlob(null, { type: "image/png" });
  assert.deepEqual([empty.bytes, empty.type, await (await client.getBlob(empty)).text()], [0, "image/png", ""]);
});

test("a range ends before its end, and what names no bytes is refused", async () => {
  const handle = await client.putBlob("0123456789");
  const read = async (range) => (await client.getBlob(handle, { range })).text();
  assert.deepEqual([await read([2, 5]), await read([7]), await read([8, 100])], ["234", "789", "89"]);
  for (const range of [[10], [3, 3], [-1], [0.5]]) await assert.rejects(read(range), { code: "invalid-range" });
  await assert.rejects(client.getBlob({ $blob: `blob_${"0".repeat(32)}` }), { code: "blob-not-found", status: 404 });
  await assert.rejects(client.getBlob(handle.$blob), /a blob's handle/);
  await assert.rejects(client.putBlob({ some: "value" }), /the value's JSON/);
  await assert.rejects(client.putBlob([1, 2]), /text or bytes, not numbers/);
});

test("a range that a proxy has ignored is refused", async (t) => {
  const { url } = await proxy(t, host, () => ({ status: 200, text: "0123456789" }));
  const behindProxy = new Client({ ...settings, url });
  await assert.rejects(behindProxy.getBlob({ $blob: "any" }, { range: [2, 5] }), /ignored the header Range/);
});

test("a stream that fails gives its own error, and an upload that fails releases its stream", async () => {
  async function* broken() {
    yield new Uint8Array(1 << 20);
    throw new RangeError("the source broke");
  }
  await assert.rejects(client.putBlob(broken()), { name: "RangeError", message: "the source broke" });
  await assert.rejects(client.putBlob(createReadStream(`${host.folder}/missing`)), { code: "ENOENT" });

  const [stop, released] = [new AbortController(), gate()];
  const stalled = new ReadableStream({ pull: () => stop.abort(), cancel: released.open });
  await assert.rejects(client.putBlob(stalled, { signal: stop.signal }), { name: "AbortError" });
  await released;
  await assert.rejects(new Client({ url: host.url }).putBlob(["text"]), { code: "unauthorized" });
});

test("an upload whose reply is lost is repeated, unless it is a stream's", async (t) => {
  const { url, matching } = await proxy(t, host, (_, pass) => (matching(/blobs/).length % 2 === 1 ? null : pass()));
  const lossy = new Client({ ...settings, url });
  assert.equal((await lossy.putBlob("text")).bytes, 4);
  await assert.rejects(lossy.putBlob(["text"]), { code: "unreachable", message: /call putBlob again with a new one/ });
  assert.equal(matching(/blobs/).length, 3);
});
