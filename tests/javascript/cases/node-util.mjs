import assert from "node:assert";
import strict from "node:assert/strict";
import { Console } from "node:console";
import { createSecretKey, generateKeyPairSync } from "node:crypto";
import { Writable } from "node:stream";
import util, { callbackify, format, inspect, isDeepStrictEqual, promisify, types } from "node:util";

class Point {
  x = 1;
}

function cyclic() {
  const value = { name: "a" };
  value.self = value;
  return value;
}

/** Each call makes values that equal, but are not, those of the last call. */
const samples = () => [
  ...[0, -0, Number.NaN, "0", 1n, null, undefined, [1, [2]], [1, ["2"]], Array(1), [undefined], { 0: undefined }],
  ...[{ x: 1 }, new Point(), Object.assign(Object.create(null), { x: 1 }), { x: 1, y: undefined }, cyclic()],
  ...[new Date(0), new Date(1), /a/g, /a/, new Number(1), new Number(2), new String("a"), new Boolean(true)],
  ...[new Map([[{ a: 1 }, 2]]), new Map([[{ a: 1 }, 3]]), new Set([1, [2]]), new Set([[2], 1]), new Set(["1", [2]])],
  ...[Buffer.from("a"), new Uint8Array([97]), new Float64Array([0]), new Float64Array([-0]), new ArrayBuffer(1)],
  ...[new ArrayBuffer(2), new DataView(new ArrayBuffer(1))],
];

function outcome(work) {
  try {
    work();
    return "passes";
  } catch ({ name, code, operator, generatedMessage }) {
    return [name, code, operator, generatedMessage].join();
  }
}

function printed(work) {
  const lines = [];
  const output = (name) => new Writable({ write: (chunk, _, done) => done(void lines.push(`${name} ${chunk}`)) });
  work(new Console(output("out"), output("err")));
  return lines;
}

const fail = () => {
  throw Object.assign(new TypeError("bad input"), { code: 7 });
};

export const cases = {
  "util.inspect": () =>
    [
      ...samples().slice(0, -3),
      ...[Symbol("s"), () => {}, Point, async function named() {}, Buffer.alloc(60), { a: { b: { c: { d: 1 } } } }],
      ...[{ text: "it's\n".repeat(30), "a-b": [{}] }],
      ...[{ [inspect.custom]: () => "custom" }, Promise.resolve({ a: 1 }), new Promise(() => {})],
    ].map((value) => inspect(value)),
  "util.inspect breaks its lines where Node.js does": () => {
    const list = (length, item) => Array.from({ length }, (_, at) => item(at));
    const items = [(at) => at ** 3, (at) => "x".repeat(at % 9), (at) => ({ id: at }), (at) => [at, [at, [at]]]];
    const nested = (value) => [value, { a: value }, { key: [new Map([[1, value]])], last: { b: 1 } }];
    const values = [3, 6].flatMap((length) => items.flatMap((item) => nested(list(length, item))));
    const edges = list(12, (at) => ({ a: "x".repeat(50 + at), b: 1 }));
    return [...values, ...edges].map((value) => inspect(value, { depth: 5 }));
  },
  "util.inspect shows unusual values": () => {
    class Orders extends Map {}
    class Tagged {
      get [Symbol.toStringTag]() {
        return "tag";
      }
    }
    const rejected = Promise.reject(3);
    rejected.catch(() => {});
    const bare = (error) => Object.assign(error, { stack: "" });
    return [
      ...[`'"`, "'\"`", "\0\x7f\\\ud800😀", Object.assign([1], { 5: 2, length: 9, a: 3 }), new Orders([[1, {}]])],
      ...[
        new Tagged(),
        Orders,
        Object.assign(() => {}, { a: 1 }),
        function* () {},
        rejected,
        new WeakSet(),
        new Date(NaN),
      ],
      ...[
        {
          get a() {
            return 1;
          },
          set b(_) {},
          [Symbol("c")]: 1,
          $d: 2,
          3: 4,
        },
        new Uint16Array(3),
        new Set(),
        Object(1n),
      ],
      ...[
        new ArrayBuffer(3),
        [[[[1], new Point(), Object.create(null), cyclic(), new Set([1]), []]]],
        [cyclic(), cyclic()],
      ],
      ...[
        { a: bare(new Error("two\nlines")) },
        bare(new AggregateError([1], "all", { cause: 2 })),
        Object.create({ a: 1 }),
        Object.create(Map.prototype),
        Object.create(Date.prototype),
      ],
      { a: { [inspect.custom]: (depth, options, show) => `${depth}\n${show({ b: { c: {} } }, options)}` } },
    ].map((value) => inspect(value));
  },
  "util.inspect's options": () => {
    const value = {
      z: [1234567.1234, "long text", null],
      a: { b: { c: { d: /x/ } } },
      get g() {
        return 1;
      },
    };
    return [
      ...[{ depth: 0 }, { depth: null }, { sorted: true }, { compact: false }, { compact: 1 }, { breakLength: 30 }],
      ...[{ compact: true, breakLength: Infinity }, { colors: true }, { maxArrayLength: 1, maxStringLength: 2 }],
      ...[{ maxStringLength: 2 }, { getters: true }, { showHidden: true }],
    ]
      .map((options) => inspect(value, options))
      .concat(inspect(value, false, 0), inspect([1234567, 0.12345, 1000n], { numericSeparator: true }));
  },
  "util.format": () => [
    format(
      "%s %s %s %s %s %d %j %s",
      { a: { b: 1 } },
      [1],
      { toString: () => "own" },
      -0,
      1n,
      {},
      cyclic(),
      new Date(0),
    ),
    format("%s %d %i %f %j %O %% %c|", "a", "1.5", 2.5, "3.5", { a: 1 }, [1], "color: red", "more", { b: 2 }),
    format(1, "a", null),
    format("%s"),
    util.stripVTControlCharacters(inspect(1, { colors: true })),
  ],
  "an error is shown with its cause and properties": () => {
    const text = format(Object.assign(new Error("outer", { cause: new RangeError("inner") }), { code: "E" }));
    return [
      text.split("\n")[0],
      /\n {4}at /.test(text),
      text.includes("code: 'E'"),
      /\[cause\]: Range.*inner/.test(text),
    ];
  },
  "util.types": () => {
    const values = [
      ...samples(),
      ...[
        new Error("a"),
        Object.create(Error.prototype),
        Object.create(Map.prototype),
        Promise.resolve(),
        new WeakMap(),
      ],
      ...[async () => {}, function* () {}, (function* () {})(), new Map().keys(), new Proxy({}, {}), Object(1n)],
    ];
    const names = Object.keys(types).filter((name) => !/Float16|EventTarget/.test(name));
    return names.sort().map((name) => `${name} ${values.flatMap((value, at) => (types[name](value) ? at : []))}`);
  },
  "deep equality": () => {
    const more = () => [new Error("a"), new Error("b"), new TypeError("a"), new URL("http://a"), new URL("http://b")];
    const [left, right] = [
      [...samples(), ...more()],
      [...samples(), ...more()],
    ];
    const matches = (test) => left.map((one) => right.flatMap((other, at) => (test(one, other) ? at : [])).join());
    return [
      matches(isDeepStrictEqual),
      matches((one, other) => outcome(() => assert.deepEqual(one, other)) === "passes"),
    ];
  },
  "promisify and callbackify": async () => {
    const owner = {
      base: 1,
      add: promisify(function (value, done) {
        done(value < 0 && new Error("bad"), this.base + value);
      }),
    };
    const custom = Object.assign(() => {}, { [promisify.custom]: async () => "custom" });
    const back = (work) => new Promise((resolve) => callbackify(work)((error, value) => resolve(error?.code ?? value)));
    return Promise.all([
      owner.add(2),
      owner.add(-1).catch((error) => error.message),
      promisify(custom)(),
      promisify(setTimeout)(1, "timer"),
      promisify(setImmediate)("immediate"),
      back(async () => 5),
      back(() => Promise.reject(null)),
      outcome(() => promisify(undefined)),
    ]);
  },
  "deprecate warns once": async () => {
    const warnings = [];
    const listener = ({ name, code, message }) => code === "DEP_TEST" && warnings.push([name, message]);
    process.on("warning", listener);
    const double = util.deprecate((value) => value * 2, "use triple", "DEP_TEST");
    const results = [double(1), double(2), util.debuglog("test").enabled];
    await new Promise(setImmediate);
    process.off("warning", listener);
    return [results, warnings];
  },
  assert: () =>
    [
      () => assert(1),
      () => assert.ok(0, "mine"),
      () => assert.ok(0, new RangeError("mine")),
      () => assert.fail(),
      () => assert.equal(1, "1"),
      () => strict.equal(1, "1"),
      () => assert.strictEqual(1),
      () => assert.notStrictEqual(Number.NaN, Number.NaN),
      () => strict.deepEqual({ a: 1 }, { a: "1" }),
      () => assert.notDeepEqual({ a: 1 }, { a: "1" }),
      () => assert.match("abc", /b/),
      () => assert.doesNotMatch("abc", /b/),
      () => assert.ifError(null),
      () => assert.throws(() => {}),
      () => assert.doesNotThrow(fail),
      () => assert.doesNotThrow(fail, RangeError),
      ...[TypeError, RangeError, /bad/, /good/, { code: 7, message: /input/ }, { code: "7" }, () => true, () => 1].map(
        (expected) => () => assert.throws(fail, expected),
      ),
    ].map(outcome),
  "assert.rejects, and the fields of an AssertionError": async () => {
    await assert.rejects(async () => fail(), TypeError);
    const missing = await assert.rejects(Promise.resolve()).catch((error) => error.message);
    const error = await (async () => assert.strictEqual(1, 2))().catch((error) => error);
    return [missing, error instanceof assert.AssertionError, error.message, error.actual, error.expected];
  },
  "console formats, groups and counts": () =>
    printed(({ log, info, debug, warn, error, group, groupEnd, count, countReset, assert, dir }) => {
      log("100%");
      info("%s!", "a", { b: [1] });
      debug();
      group("title");
      warn("two\nlines");
      groupEnd();
      error(1n, null);
      count();
      count();
      countReset();
      count();
      assert(true, "unseen");
      assert(false, "%d seen", 1);
      dir({ a: { b: 1 } }, { depth: 0 });
    }),
  "console.table": () =>
    printed(({ table }) => {
      for (const data of [[{ a: 1, b: "x" }, 7, { c: [1] }], { k: [1, 2] }, new Map([["k", 1]]), new Set("a"), 5])
        table(data);
      table([{ a: 1, b: 2 }], ["b"]);
    }),
  "util.inspect fills lines with a long list": () => {
    const numbers = Array.from({ length: 12 }, (_, at) => at * 10);
    return [
      inspect(numbers),
      inspect({ numbers }, { breakLength: 30, maxArrayLength: 11 }),
      inspect(Array(7).fill("x".repeat(20))),
    ];
  },
  "deep equality looks inside keys, blobs and forms": async () => {
    const form = (value) => {
      const data = new FormData();
      data.set("a", value);
      return data;
    };
    const hmac = (text) =>
      crypto.subtle.importKey("raw", Buffer.from(text), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
    const pairs = { a: generateKeyPairSync("ed25519"), bb: generateKeyPairSync("ed25519") };
    const spki = (text) =>
      crypto.subtle.importKey(
        "spki",
        pairs[text].publicKey.export({ type: "spki", format: "der" }),
        "Ed25519",
        true,
        [],
      );
    const results = [];
    const web = [(text) => new Blob([text]), (text) => AbortSignal.abort(text)];
    for (const make of [form, hmac, spki, (text) => createSecretKey(text), ...web]) {
      results.push([
        isDeepStrictEqual(await make("a"), await make("a")),
        isDeepStrictEqual(await make("a"), await make("bb")),
      ]);
    }
    return results;
  },
  "deep equality of large buffers fits in memory": () =>
    [0, 1].map((last) => isDeepStrictEqual(Buffer.alloc(1e7), Buffer.alloc(1e7).fill(last, 1e7 - 1))),
};

export const expected = {
  "util.inspect fills lines with a long list": [
    "[ 0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110 ]",
    "{\n  numbers: [\n    0, 10, 20, 30, 40, 50, 60,\n    70, 80, 90, 100,\n    ... 1 more item\n  ]\n}",
    `[\n${Array(7)
      .fill(`  '${"x".repeat(20)}'`)
      .join(",\n")}\n]`,
  ],
};
