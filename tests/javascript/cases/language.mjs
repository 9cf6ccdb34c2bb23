// The engine and its event loop.

import { outcome, outcomes, pause } from "./support/outcomes.mjs";

const nested = (depth, wrap) => Array.from({ length: depth }).reduce(wrap, 0);

export const expected = { "10,000 frames": 10_000, "deep data throws rather than traps": Array(10).fill(true) };

export const cases = {
  "10,000 frames": () =>
    (function down(n) {
      return n && 1 + down(n - 1);
    })(10_000),
  "endless recursion throws, by whatever path": () => {
    const getter = {
      get self() {
        return this.self;
      },
    };
    const plain = () => plain() + 1;
    const mapped = () => [1].map(mapped);
    const sorted = () => [1, 2].sort(sorted);
    const replaced = () => "a".replace(/a/, replaced);
    const bound = () => bound.bind(null)() + 1;
    const awaited = async () => 1 + (await awaited());
    const stringified = () => JSON.stringify({ toJSON: stringified });
    function* delegated() {
      yield* delegated();
    }
    class Built {
      inner = new Built();
    }
    const proxy = new Proxy({}, { get: (_, key) => proxy[key] });
    return outcomes(
      ...[plain, mapped, sorted, replaced, bound, awaited, stringified],
      () => getter.self,
      () => [...delegated()],
      () => new Built(),
      () => proxy.key,
    );
  },
  "deep data throws rather than traps": async () => {
    const deep = nested(100_000, (inner) => [inner]);
    const results = await outcomes(
      () => JSON.stringify(deep),
      () => deep.flat(Number.POSITIVE_INFINITY),
      () => String(deep),
      () => structuredClone(deep),
      () => nested(100_000, (inner) => new Proxy(inner || {}, {})).key,
      () => JSON.parse("[".repeat(100_000)),
      () => nested(100_000, (inner) => (inner || [1].values()).map(String)).next(),
      () => new Function(`return ${"!".repeat(100_000)}1`),
      () => new RegExp("(".repeat(100_000)),
      () => new Function(`return ${"(".repeat(100_000)}`),
    );
    return results.map((result) => /^threw (Range|Syntax)Error$/.test(result));
  },
  "the order of ticks, promises, timers and immediates": async () => {
    const seen = [];
    await new Promise((resolve) =>
      setTimeout(() => {
        setTimeout(() => resolve(seen.push("later timer")), 20);
        setImmediate(() => seen.push("immediate"));
        Promise.resolve().then(() => {
          seen.push("promise");
          process.nextTick(() => seen.push("inner tick"));
        });
        queueMicrotask(() => seen.push("microtask"));
        process.nextTick(() => seen.push("tick"));
      }),
    );
    return seen;
  },
  "timers take arguments, and can be cleared by object or number": async () => {
    const seen = [];
    clearTimeout(setTimeout(() => seen.push("object"), 1));
    clearTimeout(Number(setTimeout(() => seen.push("number"), 1)));
    clearImmediate(setImmediate(() => seen.push("immediate")));
    for (const name of "abc") setTimeout((...values) => seen.push(values), 2, name, 1);
    await new Promise((resolve) => {
      let rounds = 0;
      const interval = setInterval(() => ++rounds === 3 && resolve(clearInterval(interval)), 5);
    });
    const timer = setTimeout(() => {}, 1).unref();
    return [seen, timer.hasRef(), timer.ref().hasRef(), await outcome(() => setTimeout("code"))];
  },
  "a timer that has fired can be refreshed": async () => {
    let count = 0;
    await new Promise((resolve) => {
      const timer = setTimeout(() => (++count < 3 ? timer.refresh() : resolve()), 1);
    });
    return count;
  },
  "timers fire in order, whichever are cleared": async () => {
    const seen = [];
    const timers = [7, 2, 9, 4, 1, 8, 3, 6, 5, 0].map((rank) => setTimeout(() => seen.push(rank), rank * 30));
    for (const at of [1, 4, 5]) clearTimeout(timers[at]);
    await pause(330);
    return seen;
  },
  "10,000 timers at once": async () =>
    (await Promise.all(Array.from({ length: 10_000 }, (_, at) => pause(at % 7)))).length,
  "a loop of immediates does not starve a timer": async () => {
    let hasFired = false;
    setTimeout(() => {
      hasFired = true;
    }, 5);
    while (!hasFired) await new Promise(setImmediate);
    return hasFired;
  },
  "a stack starts with the message, and has the functions that await": async () => {
    async function innermost() {
      await pause(1);
      throw new RangeError("deep");
    }
    async function outermost() {
      await innermost().then((value) => value);
    }
    const { stack } = await outermost().catch((error) => error);
    return [stack.split("\n")[0], stack.match(/innermost|outermost/g), /language\.mjs:\d+/.test(stack)];
  },
  "captureStackTrace leaves out the constructor": () => {
    function Legacy(message) {
      this.name = "Legacy";
      this.message = message;
      Error.captureStackTrace(this, Legacy);
    }
    function maker() {
      return new Legacy("old");
    }
    const error = maker();
    const [first, second] = error.stack.split("\n");
    error.stack = "replaced";
    return [first, second.includes("maker"), error.stack, Object.keys(error)];
  },
  "the latest match": () => {
    /(\d+)(x)?/.test("é😀12b");
    /none/.test("a");
    return [RegExp.$1, RegExp.$2, RegExp.$9, RegExp.lastMatch, RegExp.leftContext, RegExp.rightContext, RegExp.input];
  },
  "a call with 100,000 arguments": () => Math.max(...Array.from({ length: 100_000 }, (_, at) => at)),
  "sort is stable, and unshift keeps order": () => {
    const rows = Array.from({ length: 99 }, (_, at) => [(at * 7) % 5, at]);
    rows.unshift([4, "a"], [0, "b"]);
    return [rows.sort((left, right) => left[0] - right[0]), rows.map(String).sort()];
  },
  // With a bad seed for its hashes, this would take longer than a step may compute.
  "a map of 300,000 integers": () => new Map(Array.from({ length: 300_000 }, (_, at) => [at, at])).size,
  unicode: () => ["Åse 12 Ωmega".match(/\p{L}+/gu), "é".normalize("NFD").length, "ǆ".toUpperCase()],
  dates: () =>
    [
      "2027-03-04",
      "2027-03-04T23:30:00+01:00",
      "2027-03-04 23:30",
      "Thu, 04 Mar 2027 23:30:00 GMT",
      "March 4, 2027",
      "3/4/2027",
      "no",
      "99/99/2024",
      "32/01/2024",
      "2027-03-04T23:30:00.1234567890Z",
      "2027-03-04 23:30:00-05:00",
      "2027-03-04 23:30:15.123456-08:00",
      "2027-03-04 23:30:00-05",
      "2027-03-04 23:30-0500",
      "2027-03-04 23:30+02:00",
      "2027-03-04 23:30Z",
      "2027-03-04t23:30:00z",
      "Mar 4 2027 23:30:00-05:00",
      "2027-03-04 10:00 - 11:00",
    ]
      .map((text) => new Date(text).toJSON())
      .concat(String(new Date(0)), new Date(0).toUTCString(), new Date(0).getTimezoneOffset()),
  "a call site has the methods of V8's": () => {
    const [holder, usual] = [{}, Error.prepareStackTrace];
    Error.prepareStackTrace = (_, sites) => sites;
    Error.captureStackTrace(holder);
    const [site] = holder.stack;
    Error.prepareStackTrace = usual;
    const others = ["getThis", "getTypeName", "getMethodName", "getEvalOrigin", "isToplevel", "getFileName"];
    return [site.isEval(), others.map((name) => typeof site[name])];
  },
  "a function keeps its source": () => String((first, second) => first + second).replaceAll(" ", ""),
};
