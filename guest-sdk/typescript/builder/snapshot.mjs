// Runs a bundle's top-level code in the prebuilt engine, and saves the engine's memory as a component.
//
// The engine's only other state is its stack pointer, which is back at its start by then.

import { createHash, randomBytes } from "node:crypto";
import { readFileSync, writeSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { CORE_MODULE, sectionsOf, withMemory, withSections } from "./wasm.mjs";

const ENGINE = new URL("../prebuilt/engine.wasm", import.meta.url);
/** The stack comes first in the engine's memory. `scripts/build-js-runtime` sets its size. */
const STACK_BYTES = 4 << 20;
/** A larger snapshot would be too large to deploy. */
const MOST_BYTES = 1 << 30;

/**
 * `js-runtime/engine/src/load.rs` has these.
 * @typedef {object} Exports
 * @property {WebAssembly.Memory} memory
 * @property {() => void} stepwell_start
 * @property {(length: number) => number} stepwell_allocate
 * @property {(...nameAndBytes: number[]) => void} stepwell_add_file
 * @property {(...bundle: number[]) => number} stepwell_load
 */

/**
 * Bytes that look random. With a seed of zeros, the engine would put all integers in one bucket.
 * @type {(length: number) => Uint8Array}
 */
const fixedBytes = (length) => createHash("shake256", { outputLength: length }).digest();

/** The engine has printed why. */
export class Refused extends Error {}

export class Engine {
  #component = readFileSync(ENGINE);
  /** The component's first module is the engine, and the others only link it. */
  #module = /** @type {Uint8Array} */ (sectionsOf(this.#component).find(({ id }) => id === CORE_MODULE)?.body);
  #exports = /** @type {Exports} */ ({});
  /** Until then, the engine draws only the seeds of its hash tables. Fixed ones make builds repeatable. */
  #isStarted = false;

  /** @type {() => Promise<Engine>} */
  static async start() {
    // Each function runs briefly, so V8's optimising compiler would take longer than it saves.
    setFlagsFromString("--liftoff-only");
    const engine = new Engine();
    const module = await WebAssembly.compile(/** @type {BufferSource} */ (engine.#module));
    const instance = await WebAssembly.instantiate(module, engine.#imports(module));
    engine.#exports = /** @type {Exports} */ (/** @type {unknown} */ (instance.exports));
    engine.#exports.stepwell_start();
    engine.#isStarted = true;
    return engine;
  }

  /** @type {(files: Record<string, Uint8Array>) => void} */
  addFiles(files) {
    for (const [name, bytes] of Object.entries(files)) {
      this.#exports.stepwell_add_file(...this.#pass(Buffer.from(name)), ...this.#pass(bytes));
    }
  }

  /**
   * Returns the component.
   * @type {(code: Uint8Array) => Uint8Array}
   */
  load(code) {
    if (!this.#evaluate(code)) throw new Refused();
    const memory = this.#memory().fill(0, 0, STACK_BYTES);
    if (memory.length > MOST_BYTES) {
      throw new Error("error: top-level code needs more than 1 GiB of memory; load its data in a step instead");
    }
    const isEngine = (/** @type {Uint8Array} */ body) => body.byteOffset === this.#module.byteOffset;
    return withSections(this.#component, ({ body }) => (isEngine(body) ? withMemory(body, memory) : undefined));
  }

  /** @type {(code: Uint8Array) => boolean} */
  #evaluate(code) {
    try {
      return this.#exports.stepwell_load(...this.#pass(code, 1)) !== 0;
    } catch (error) {
      // V8's stack ends before the engine's own does.
      if (!(error instanceof RangeError)) throw error;
      throw new Error(
        "error: top-level code, which runs during the build, recurses too deeply; do that in the handler",
      );
    }
  }

  /** @type {() => Buffer} */
  #memory() {
    return Buffer.from(this.#exports.memory.buffer);
  }

  /**
   * Copies bytes into the engine, followed by that many zeros.
   * @type {(bytes: Uint8Array, zeros?: number) => [address: number, length: number]}
   */
  #pass(bytes, zeros = 0) {
    const address = this.#exports.stepwell_allocate(bytes.length + zeros);
    this.#memory().set(bytes, address);
    return [address, bytes.length + zeros];
  }

  /**
   * Gives top-level code a clock, random numbers and output. A function that returns a structure writes it to `result`.
   * @type {(module: WebAssembly.Module) => WebAssembly.Imports}
   */
  #imports(module) {
    /** @type {(length: number) => Uint8Array} */
    const draw = (length) => (this.#isStarted ? randomBytes(length) : fixedBytes(length));
    /** @type {(result: number, bytes: Uint8Array) => void} */
    const giveList = (result, bytes) => {
      const list = Uint32Array.from(this.#pass(bytes));
      this.#memory().set(new Uint8Array(list.buffer), result);
    };
    /** @type {Record<string, (...values: never[]) => unknown>} */
    const functions = {
      "clocks/monotonic-clock#now": () => 0n,
      "clocks/wall-clock#now": (/** @type {number} */ result) => {
        const now = Date.now();
        this.#memory().writeBigUInt64LE(BigInt(Math.floor(now / 1000)), result);
        this.#memory().writeUInt32LE((now % 1000) * 1e6, result + 8);
      },
      "random/random#get-random-bytes": (/** @type {bigint} */ length, /** @type {number} */ result) =>
        giveList(result, draw(Number(length))),
      "random/random#get-random-u64": () => Buffer.from(draw(8)).readBigUInt64LE(),
      "random/insecure-seed#insecure-seed": (/** @type {number} */ result) =>
        this.#memory().fill(0, result, result + 16),
      "cli/environment#get-environment": (/** @type {number} */ result) => giveList(result, new Uint8Array()),
      "cli/stdout#get-stdout": () => 1,
      "cli/stderr#get-stderr": () => 2,
      "io/streams#[resource-drop]output-stream": () => {},
      "io/streams#[method]output-stream.blocking-write-and-flush": (/** @type {number[]} */ ...values) => {
        const [stream = 2, address = 0, length = 0, result = 0] = values;
        writeSync(stream, this.#memory(), address, length);
        this.#memory()[result] = 0;
      },
    };
    /** @type {WebAssembly.Imports} */
    const imports = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      const refuse = () => {
        throw new Error(`error: top-level code, which runs during the build, called ${name}; do that in the handler`);
      };
      imports[from] = { ...imports[from], [name]: functions[`${from.replace(/^wasi:|@.*/g, "")}#${name}`] ?? refuse };
    }
    return imports;
  }
}
