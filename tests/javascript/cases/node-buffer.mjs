import buffer, { isAscii, isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";

const ENCODINGS = ["utf8", "UTF-8", "utf16le", "ucs2", "latin1", "binary", "ascii", "base64", "base64url", "hex"];
const TEXTS = [
  "",
  "a",
  "på vei €😀",
  "\ufeffx",
  "\ud800",
  "YQ",
  "YQ==YQ==",
  "Y Q\n=",
  "-_+/",
  "abcde",
  "0aFf1",
  "12zz34",
];
const BYTES = [[], [0xef, 0xbb, 0xbf, 65], [0xff, 0xfe, 0xfd], [0xe2, 0x82], [0xf0, 0x9f, 0x98, 0x80, 0], [0, 0xd8, 9]];

/** The result in a form that JSON can hold, or the error's class and code. */
function outcome(work) {
  try {
    const value = work();
    return value instanceof Uint8Array ? `${value.constructor.name} ${[...value]}` : escape(String(value));
  } catch (error) {
    return `${error.name} ${error.code}`;
  }
}
const all = (...works) => works.map(outcome);
const abc = () => Buffer.from("abcabc");

export const cases = {
  "Buffer encodes": () => {
    // Node.js reads base64 from the low byte of each character, which nobody relies on.
    const textsFor = (encoding) => TEXTS.filter((text) => !/base64|hex/.test(encoding) || /^[\n -~]*$/.test(text));
    return ENCODINGS.map((encoding) =>
      textsFor(encoding).flatMap((text) => [
        outcome(() => Buffer.from(text, encoding)),
        Buffer.byteLength(text, encoding),
      ]),
    );
  },
  "Buffer decodes": () =>
    ENCODINGS.map((encoding) => BYTES.map((bytes) => outcome(() => Buffer.from(bytes).toString(encoding)))),
  "Buffer converts a long text": () =>
    ENCODINGS.filter((encoding) => encoding !== "ascii").map((encoding) => {
      const bytes = Buffer.alloc(200_000, "på vei");
      return Buffer.from(bytes.toString(encoding), encoding).subarray(0, -9).equals(bytes.subarray(0, -9));
    }),
  "Buffer.from": () =>
    all(
      () => Buffer.from([1, 257, -1, "7", null]),
      () => Buffer.from(new Uint16Array([1, 258])),
      () => Buffer.from(new Uint8Array([1, 2, 3, 4]).buffer, 1, 2),
      () => Buffer.from(new ArrayBuffer(2), 3),
      () => Buffer.from(new ArrayBuffer(2), 1, 2),
      () => Buffer.from(JSON.parse(JSON.stringify(abc()))),
      () => Buffer.from(new String("hi")),
      () => Buffer.from({ length: 2, 0: 9 }),
      () => Buffer.from({ [Symbol.toPrimitive]: () => "hi" }),
      () => Buffer.copyBytesFrom(new Uint16Array([1, 258, 3]), 1, 1),
      () => Buffer.of(1, 2),
      () => Buffer.from("a", "utf9"),
      ...[undefined, null, 5, {}].map((value) => () => Buffer.from(value)),
    ),
  "Buffer.alloc, concat and fill": () =>
    all(
      () => Buffer.alloc(5, "ab"),
      () => Buffer.alloc(3, "0102", "hex"),
      () => Buffer.alloc(2, 257),
      () => Buffer.alloc(2, "zz", "hex"),
      () => Buffer.alloc(-1),
      () => Buffer.alloc("2"),
      () => Buffer.concat([abc(), new Uint8Array([1])]),
      () => Buffer.concat([abc(), abc()], 7),
      () => Buffer.concat([abc()], 8),
      () => Buffer.concat(["a"]),
      () => abc().fill("€", 1, 5),
      () => abc().fill(""),
      () => abc().fill(Buffer.from([1, 2]), 1),
      () => abc().fill(1, 0, 7),
    ),
  "a Buffer is a Uint8Array, and its slices share its memory": () => {
    const whole = abc();
    whole.slice(1, -1)[0] = 0;
    whole.subarray(-2)[0] = 1;
    Buffer.from(whole)[0] = 2;
    const statics = ["from", "alloc", "concat"].map((name) => Object.keys(Buffer).includes(name));
    const kinds = [whole instanceof Buffer, Buffer.isBuffer(new Uint8Array()), buffer.Buffer === Buffer, ...statics];
    return [
      kinds,
      whole,
      outcome(() => whole.map((byte) => byte + 1)),
      outcome(() => whole.subarray(4, 2)),
      `${whole}`,
    ];
  },
  "Buffer.write and toString take ranges": () =>
    [["€€€"], ["€", 4], ["hello", 1, 2], ["6162", "hex"], ["6162", 5, "hex"], ["ab", 3, "utf16le"], ["a", 7], [1]]
      .map((values) => {
        const target = abc();
        return [outcome(() => target.write(...values)), [...target]];
      })
      .concat([[1, 3], [-1, 2], [4], [5, 99], [3, 1]].map((range) => abc().toString(undefined, ...range))),
  "Buffer searches": () =>
    ["indexOf", "lastIndexOf", "includes"].map((method) =>
      ["bc", "", "x", "abcabcd", 99, 99 + 256, new Uint8Array([99, 97]), null].map((needle) =>
        [undefined, 0, 2, -2, -9, 9].map((from) => outcome(() => abc()[method](needle, from))).join(),
      ),
    ),
  "Buffer compares, copies and swaps": () =>
    all(
      () => ["b", "ab", "a", ""].map(Buffer.from).sort(Buffer.compare),
      () => abc().equals(new Uint8Array(abc())),
      () => abc().equals("abcabc"),
      () => Buffer.alloc(9000, 9).compare(Buffer.alloc(9000, 9).fill(0xa0, 8999)),
      () => abc().compare(abc(), 0, 3, 3),
      () => abc().compare(abc(), 1),
      () => abc().compare(abc(), 0, 7),
      () => abc().copy(Buffer.alloc(4), 1, 1),
      () => abc().copy(Buffer.alloc(4), 9),
      () => abc().copy(Buffer.alloc(4), -1),
      () => abc().swap16(),
      () => abc().swap32(),
      () => Buffer.from("12345678").swap64(),
      () => [isUtf8(Buffer.from("å")), isUtf8(Buffer.from([0xc3])), isAscii(abc()), isAscii(Buffer.from("å"))],
    ),
  "Buffer reads and writes numbers": () => {
    const sizes = ["Int8", "UInt8", "Uint8"];
    for (const kind of [
      "Int",
      "UInt",
      "Int16",
      "UInt16",
      "Int32",
      "Uint32",
      "Float",
      "Double",
      "BigInt64",
      "BigUInt64",
    ]) {
      sizes.push(`${kind}BE`, `${kind}LE`);
    }
    const source = Buffer.from("80f1e2d3c4b5a69788", "hex");
    return sizes.map((size) => {
      const values = size.startsWith("Big") ? [5n, -5n, 2n ** 63n, 2n ** 64n] : [1.5, -129, 200, 2 ** 31, -(2 ** 39)];
      const written = (value) => () => {
        const target = Buffer.alloc(9);
        return [target[`write${size}`](value, 1, 5), target.toString("hex")];
      };
      const reads = [0, 1, 8, 9, -1, 0.5].map((offset) => () => source[`read${size}`](offset, 5));
      return all(...reads, ...values.map(written)).join();
    });
  },
  "StringDecoder holds back a split character": () =>
    ["utf8", "utf16le", "base64", "base64url", "hex", "latin1"].map((encoding) => {
      const decoder = new StringDecoder(encoding);
      const bytes = Buffer.from("aå€😀", encoding === "utf16le" ? encoding : "utf8");
      const pieces = [...bytes, 0xe2].map((byte) => decoder.write(new Uint8Array([byte])));
      // Node.js splits a surrogate pair that arrives byte by byte, so there only the whole text is compared.
      return [decoder.encoding, encoding === "utf16le" ? pieces.join("") : pieces, decoder.end(), decoder.end()];
    }),
  "fill takes the bytes of any view": () =>
    all(
      () => Buffer.alloc(5, new Uint16Array([258])),
      () => abc().fill(new DataView(Uint8Array.of(1, 2).buffer), 1),
    ),
};
