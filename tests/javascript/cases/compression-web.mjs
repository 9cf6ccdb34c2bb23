import { damaged, each, failures, fixtures, hex, messages, pattern, text, unbase64, utf8 } from "./crypto/support.mjs";

const FORMATS = ["gzip", "deflate", "deflate-raw"];
const fromNode = (name) => unbase64(fixtures.compressed[name]);

function streamOf(chunks) {
  const rest = [...chunks].reverse();
  return new ReadableStream({
    pull: (controller) => (rest.length > 0 ? controller.enqueue(rest.pop()) : controller.close()),
  });
}

async function through(transform, ...chunks) {
  return new Uint8Array(await new Response(streamOf(chunks).pipeThrough(transform)).arrayBuffer());
}

const compress = (format, ...chunks) => through(new CompressionStream(format), ...chunks);
const decompress = (format, ...chunks) => through(new DecompressionStream(format), ...chunks);
const bytewise = (bytes) => Array.from(bytes, (byte) => Uint8Array.of(byte));

export const cases = {
  "reads what Node.js wrote": () => each(FORMATS, async (format) => text(await decompress(format, fromNode(format)))),
  "reads a byte at a time": () =>
    each(FORMATS, async (format) => text(await decompress(format, ...bytewise(fromNode(format))))),
  "writes the headers that Node.js does": () => each(FORMATS, async (format) => hex(await compress(format, utf8("a")))),
  "round trips": () =>
    each(FORMATS, (format) =>
      each([0, 1, 65536, 200_000], async (size) => {
        const packed = await compress(format, new Uint8Array(size).fill(7), pattern(0), pattern(size % 1000));
        return [
          packed.length < 30 + size / 50,
          hex(await crypto.subtle.digest("SHA-1", await decompress(format, packed))),
        ];
      }),
    ),
  "takes any view": async () => {
    const { buffer } = pattern(8);
    return hex(
      await decompress("gzip", await compress("gzip", new DataView(buffer, 1, 2), new Uint16Array(buffer, 4), buffer)),
    );
  },
  "reads several gzip members": async () => {
    const [first, second] = [await compress("gzip", utf8("one ")), await compress("gzip", utf8("two"))];
    return [
      text(await decompress("gzip", first, second)),
      text(await decompress("gzip", Uint8Array.of(...first, ...second))),
    ];
  },
  "can be written before it is read": async () => {
    const { readable, writable } = new CompressionStream("deflate");
    const writer = writable.getWriter();
    await writer.write(utf8("early"));
    await writer.close();
    return text(await decompress("deflate", new Uint8Array(await new Response(readable).arrayBuffer())));
  },
  "says what is wrong with its input": () =>
    messages({
      truncated: () => decompress("gzip", fromNode("gzip").subarray(0, -1)),
      "truncated raw": () => decompress("deflate-raw", fromNode("deflate-raw").subarray(0, 20)),
      checksum: () => decompress("gzip", damaged(fromNode("gzip"), -5)),
      length: () => decompress("gzip", damaged(fromNode("gzip"))),
      adler: () => decompress("deflate", damaged(fromNode("deflate"))),
      header: () => decompress("gzip", fromNode("deflate")),
      dictionary: () => decompress("deflate", fromNode("dictionary")),
    }),
  "fails with a TypeError": () =>
    failures({
      format: () => new CompressionStream("zip"),
      "no format": () => new DecompressionStream(),
      text: () => compress("gzip", "text"),
      corrupt: () => decompress("gzip", pattern(20)),
      empty: () => decompress("gzip"),
      trailing: () => decompress("deflate", fromNode("deflate"), pattern(1)),
    }),
  "expands no further than it is read, and a cancellation reaches the writer": async () => {
    const { readable, writable } = new DecompressionStream("gzip");
    let state = "writing";
    const written = writable.getWriter().write(await decompress("gzip", fromNode("gzipZerosTwice")));
    const settled = written.then(
      () => (state = "written"),
      (reason) => (state = reason),
    );
    const reader = readable.getReader();
    for (let length = 0; length < 2 ** 22; ) length += (await reader.read()).value.length;
    const halfway = state;
    await reader.cancel("enough");
    await settled;
    return [halfway, state];
  },
  "expands to the end": async () =>
    (await decompress("gzip", await decompress("gzip", fromNode("gzipZerosTwice")))).length,
  "an abort reaches the reader": async () => {
    const { readable, writable } = new CompressionStream("gzip");
    await writable.abort(new Error("stop"));
    return readable
      .getReader()
      .read()
      .catch((error) => error.message);
  },
  tags: () => [new CompressionStream("gzip"), new DecompressionStream("gzip")].map(String),
};

// Node.js 20 departs from the standard in these.
export const expected = {
  "takes any view": "0a111f262d34030a11181f262d34",
  "fails with a TypeError": Object.fromEntries(
    ["format", "no format", "text", "corrupt", "empty", "trailing"].map((name) => [name, "TypeError"]),
  ),
  "expands no further than it is read, and a cancellation reaches the writer": ["writing", "enough"],
};
