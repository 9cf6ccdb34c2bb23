// The web's APIs that need no network.

import { outcome, outcomes, pause } from "./support/outcomes.mjs";

const URL_PARTS = [
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
];
const partsOf = (url) => URL_PARTS.map((part) => url[part]);
const bytes = (...values) => Uint8Array.from(values);

async function collect(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(typeof chunk === "string" ? chunk : [...chunk]);
  return chunks;
}

/** WinterTC's minimum common API, without WebAssembly and the global's own events. */
const GLOBALS =
  `AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream CountQueuingStrategy Crypto
  CryptoKey CustomEvent DOMException DecompressionStream ErrorEvent Event EventTarget File FormData Headers MessageChannel
  MessageEvent MessagePort Performance PromiseRejectionEvent ReadableByteStreamController ReadableStream
  ReadableStreamBYOBReader ReadableStreamBYOBRequest ReadableStreamDefaultController ReadableStreamDefaultReader Request
  Response SubtleCrypto TextDecoder TextDecoderStream TextEncoder TextEncoderStream TransformStream
  TransformStreamDefaultController URL URLPattern URLSearchParams WritableStream WritableStreamDefaultController
  WritableStreamDefaultWriter atob btoa clearInterval clearTimeout console crypto fetch navigator performance
  queueMicrotask reportError self setInterval setTimeout structuredClone`.split(/\s+/);

export const expected = {
  "no global is missing": [],
  URLPattern: [{ id: "7" }, false],
  "events with fields": [["boom", 3, ""], "why"],
};

export const cases = {
  "no global is missing": () => GLOBALS.filter((name) => !(name in globalThis)),
  "classes show their names": () =>
    [
      new URL("http://a"),
      new URLSearchParams(),
      new Headers(),
      new Blob(),
      new FormData(),
      new Response(),
      new AbortController().signal,
      new ReadableStream(),
      new TextDecoder(),
    ].map((value) => [Object.prototype.toString.call(value), value.constructor.name]),

  "URLs are parsed": () =>
    [
      ["HTTPS://user:p%40ss@Bücher.example:443/a/./b/../c d?q=é&r='#frag ment"],
      ["../x?y", "http://[::1]:8080/a/b/c"],
      ["http://0x7f.1/\\a"],
      ["postgres://u:p@db.internal:5432/app?ssl=true"],
      ["mailto:a@b.example"],
      ["file:///tmp/a%20b"],
      [" \thttp://a.example/\ud800 "],
    ].map((values) => partsOf(new URL(...values))),
  "bad URLs are refused": () =>
    Promise.all(
      ["/a", "http://", "http://a b/", "http://a:99999"].map(async (text) => [
        await outcome(() => new URL(text)),
        URL.canParse(text),
      ]),
    ),
  "URLs are changed": () => {
    const url = new URL("http://a.example/");
    const changes = {
      protocol: "https",
      host: "b.example:8",
      port: "443",
      pathname: "x y?",
      search: "?a=b c",
      hash: "h",
      username: "ü",
      password: ":",
    };
    return Object.entries({ ...changes, hostname: "bad host" }).map(
      ([part, value]) => Object.assign(url, { [part]: value }).href,
    );
  },
  "a URL and its parameters follow each other": () => {
    const url = new URL("http://a.example/?a=1&b=%20");
    const { searchParams } = url;
    const seen = [url.href];
    searchParams.append("c", "x y&z");
    seen.push(url.search, JSON.stringify(url));
    url.search = "?d=4";
    seen.push([...searchParams]);
    searchParams.delete("d");
    url.hash = "h";
    return [...seen, url.href, searchParams === url.searchParams];
  },
  URLSearchParams: async () => {
    const params = new URLSearchParams("?b=2&a=%2B+%zz&b=1&&é&=v");
    const seen = [[...params], params.size, params.getAll("b"), params.has("b", "1"), params.get("none")];
    params.sort();
    seen.push(String(params));
    params.set("b", "~*'");
    params.delete("a", "other");
    const made = [{ a: 1, b: undefined }, [["a", "b"]], new Map([[1, 2]]), params].map((init) =>
      String(new URLSearchParams(init)),
    );
    return [...seen, made, [...params.keys()], [...params.values()], await outcome(() => new URLSearchParams([["a"]]))];
  },
  URLPattern: () => {
    const pattern = new URLPattern({ pathname: "/orders/:id" });
    return [pattern.exec("https://a.example/orders/7").pathname.groups, pattern.test("https://a.example/users/7")];
  },

  TextEncoder: () => {
    const encoder = new TextEncoder();
    const into = (size) => encoder.encodeInto("aé😀\ud800", new Uint8Array(size));
    return [[...encoder.encode("aé😀\ud800z\udc00")], [...encoder.encode()], ...[0, 2, 3, 6, 7, 10].map(into)];
  },
  TextDecoder: () => {
    const decode = (label, options, ...values) => new TextDecoder(label, options).decode(bytes(...values));
    const streaming = new TextDecoder();
    return outcomes(
      () => decode("utf8", {}, 0xef, 0xbb, 0xbf, 0x61, 0xff, 0xc3),
      () => decode("utf-8", { ignoreBOM: true }, 0xef, 0xbb, 0xbf),
      () => decode("utf-8", { fatal: true }, 0xff),
      () => decode("latin1", {}, 0xf8),
      () => decode("utf-16le", {}, 0xff, 0xfe, 0x61, 0),
      () => decode("shift_jis", {}, 0x93, 0xfa),
      () => decode("no such", {}),
      () => new TextDecoder("ISO-8859-1").encoding,
      () => new TextDecoder().decode("text"),
      () => new TextDecoder().decode(new DataView(bytes(0x61, 0x62).buffer, 1)),
      () =>
        [0xf0, 0x9f, 0x98, 0x80, 0xf0]
          .map((byte) => streaming.decode(bytes(byte), { stream: true }))
          .concat(streaming.decode()),
    );
  },
  "text streams keep characters whole": async () => [
    await collect(ReadableStream.from(["a\ud83d", "\ude00", "\ud83d"]).pipeThrough(new TextEncoderStream())),
    await collect(
      ReadableStream.from([bytes(0x61, 0xc3), bytes(0xa9), bytes(0xc3)]).pipeThrough(new TextDecoderStream()),
    ),
  ],
  base64: () =>
    outcomes(
      () => btoa("é\0"),
      () => atob(" 6Q A= "),
      () => btoa("€"),
      () => atob("a"),
    ),

  "streams pipe, tee and pass errors on": async () => {
    const upper = new TransformStream({ transform: (chunk, controller) => controller.enqueue(chunk.toUpperCase()) });
    const [left, right] = ReadableStream.from(["a", "b"]).pipeThrough(upper).tee();
    const written = [];
    await left.pipeTo(new WritableStream({ write: (chunk) => void written.push(chunk) }));
    const broken = new ReadableStream({ pull: (controller) => controller.error(new RangeError()) });
    return [written, await collect(right), await outcome(() => broken.pipeTo(new WritableStream()))];
  },
  "a blob's stream fills the reader's own buffer": async () => {
    const reader = new Blob(["abc"]).stream().getReader({ mode: "byob" });
    const read = async () => [...(await reader.read(new Uint8Array(2))).value];
    return [await read(), await read()];
  },

  "Blob and File": async () => {
    const source = bytes(0x62, 0x63);
    const blob = new Blob(["é", source, new Blob(["d"]), 5], { type: "Text/CSV" });
    source.fill(0);
    const file = new File([blob], "a.csv", { lastModified: 7 });
    const slice = blob.slice(2, -1, "a/b");
    return [
      [blob.size, blob.type, await blob.text(), await slice.text(), slice.type, (await slice.arrayBuffer()).byteLength],
      [file.name, file.lastModified, file.type, file instanceof Blob],
      await outcomes(
        () => new Blob("text"),
        () => new File([]),
      ),
    ];
  },
  FormData: () => {
    const form = new FormData();
    form.append("a", 1);
    form.append("file", new Blob(["x"], { type: "a/b" }));
    form.append("a", new File(["y"], "old"), "new");
    form.append("gone", "");
    form.delete("gone");
    const list = () => [...form].map(([name, value]) => [name, value.name ?? value, value.type]);
    const before = list();
    form.set("a", "only");
    return [before, list(), form.has("file"), form.get("gone"), form.getAll("a")];
  },

  "listeners are called in order, and once each": () => {
    const [target, seen, controller] = [new EventTarget(), [], new AbortController()];
    const twice = () => seen.push("twice");
    const removed = () => seen.push("removed");
    target.addEventListener("x", twice);
    target.addEventListener("x", twice);
    target.addEventListener("x", { handleEvent: (event) => seen.push(event.target === target) }, { once: true });
    target.addEventListener("x", () => target.removeEventListener("x", removed));
    target.addEventListener("x", removed);
    target.addEventListener("x", (event) => event.preventDefault(), { signal: controller.signal });
    target.addEventListener("x", (event) => event.stopImmediatePropagation());
    target.addEventListener("x", () => seen.push("stopped"));
    const dispatch = () => seen.push(target.dispatchEvent(new Event("x", { cancelable: true })));
    dispatch();
    controller.abort();
    dispatch();
    return [seen, new CustomEvent("c", { detail: 0 }).detail, new CustomEvent("c").detail];
  },
  "events with fields": () => {
    const { message, lineno, filename } = new ErrorEvent("error", { message: "boom", lineno: 3 });
    return [[message, lineno, filename], new PromiseRejectionEvent("r", { reason: "why" }).reason];
  },
  "signals abort once, with their reason": async () => {
    const [controller, seen] = [new AbortController(), []];
    const any = AbortSignal.any([new AbortController().signal, controller.signal]);
    controller.signal.onabort = (event) => seen.push(event.type);
    any.addEventListener("abort", () => seen.push(any.reason));
    controller.abort("first");
    controller.abort("second");
    const timeout = AbortSignal.timeout(1);
    await pause(20);
    return [
      seen,
      timeout.reason.name,
      await outcomes(
        () => AbortSignal.abort().throwIfAborted(),
        () => new AbortSignal(),
      ),
      AbortSignal.any([any]).reason,
    ];
  },
  DOMException: () => {
    const error = new DOMException("text", "AbortError");
    return [error instanceof Error, error.name, error.message, error.code, error.stack.split("\n")[0]];
  },
  MessageChannel: async () => {
    const { port1, port2 } = new MessageChannel();
    const sent = { list: [1] };
    port1.postMessage(sent);
    sent.list.push(2);
    const { data } = await new Promise((resolve) => {
      port2.onmessage = resolve;
    });
    port1.close();
    return data;
  },
  performance: async () => {
    const before = performance.now();
    await pause(10);
    return [performance.now() > before, Math.abs(performance.timeOrigin + performance.now() - Date.now()) < 1000];
  },

  "structuredClone copies what it can": () => {
    const buffer = bytes(1, 2, 3, 4).buffer;
    const source = {
      at: new Date(5),
      map: new Map([[{}, new Set([1n])]]),
      pattern: /a/gi,
      views: [new Uint16Array(buffer, 2), new DataView(buffer)],
      error: new TypeError("bad", { cause: [1] }),
      point: new (class {
        x = 1;
      })(),
      boxed: Object("s"),
      sparse: new Array(2),
    };
    source.self = source;
    const copy = structuredClone(source);
    return [
      [copy.self === copy, copy.at.getTime(), [...[...copy.map.values()][0]].map(String), String(copy.pattern)],
      [copy.views[0].buffer === copy.views[1].buffer, copy.views[0].buffer === buffer, [...copy.views[0]]],
      [copy.error instanceof TypeError, copy.error.message, copy.error.cause, copy.error.stack === source.error.stack],
      [copy.point, typeof copy.boxed, copy.sparse.length, 0 in copy.sparse],
      Object.keys(structuredClone(JSON.parse('{"__proto__": 1}'))),
    ];
  },
  "structuredClone transfers, and refuses the rest": async () => {
    const buffer = new ArrayBuffer(4);
    const moved = structuredClone({ buffer }, { transfer: [buffer] });
    const refused = [() => {}, Symbol(), new WeakMap(), Promise.resolve()].map(
      (value) => () => structuredClone({ value }),
    );
    return [buffer.byteLength, moved.buffer.byteLength, await outcomes(...refused)];
  },
};
