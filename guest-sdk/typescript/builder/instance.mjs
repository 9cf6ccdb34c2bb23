// One instance of the prebuilt engine in V8, with as much of WASI as top-level code may use.

import { createHash, randomBytes } from "node:crypto";
import { writeSync } from "node:fs";

/**
 * `js-runtime/engine/src/load.rs` has these.
 * @typedef {object} Exports
 * @property {WebAssembly.Memory} memory
 * @property {() => void} stepwell_start
 * @property {(length: number) => number} stepwell_allocate
 * @property {(...nameAndBytes: number[]) => void} stepwell_add_file
 * @property {(...bundle: number[]) => void} stepwell_keep_bundle
 * @property {() => number} stepwell_compile
 * @property {(...bytecode: number[]) => number} stepwell_load
 */

/**
 * Bytes that look random. With a seed of zeros, the engine would put all integers in one bucket.
 * @type {(length: number) => Uint8Array}
 */
const fixedBytes = (length) => createHash("shake256", { outputLength: length }).digest();

export class Instance {
  /** Until then, the engine draws only the seeds of its hash tables. Fixed ones make builds repeatable. */
  #isStarted = false;

  /** @param {WebAssembly.Module} module */
  constructor(module) {
    const { exports } = new WebAssembly.Instance(module, this.#imports(module));
    this.exports = /** @type {Exports} */ (/** @type {unknown} */ (exports));
    this.exports.stepwell_start();
    this.#isStarted = true;
  }

  /** @type {() => Buffer} */
  memory() {
    return Buffer.from(this.exports.memory.buffer);
  }

  /**
   * Copies bytes into the engine, followed by that many zeros.
   * @type {(bytes: Uint8Array, zeros?: number) => [address: number, length: number]}
   */
  pass(bytes, zeros = 0) {
    const address = this.exports.stepwell_allocate(bytes.length + zeros);
    this.memory().set(bytes, address);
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
      const list = Uint32Array.from(this.pass(bytes));
      this.memory().set(new Uint8Array(list.buffer), result);
    };
    /** @type {Record<string, (...values: never[]) => unknown>} */
    const functions = {
      "clocks/monotonic-clock#now": () => 0n,
      "clocks/wall-clock#now": (/** @type {number} */ result) => {
        const now = Date.now();
        this.memory().writeBigUInt64LE(BigInt(Math.floor(now / 1000)), result);
        this.memory().writeUInt32LE((now % 1000) * 1e6, result + 8);
      },
      "random/random#get-random-bytes": (/** @type {bigint} */ length, /** @type {number} */ result) =>
        giveList(result, draw(Number(length))),
      "random/random#get-random-u64": () => Buffer.from(draw(8)).readBigUInt64LE(),
      "random/insecure-seed#insecure-seed": (/** @type {number} */ result) =>
        this.memory().fill(0, result, result + 16),
      "cli/environment#get-environment": (/** @type {number} */ result) => giveList(result, new Uint8Array()),
      "cli/stdout#get-stdout": () => 1,
      "cli/stderr#get-stderr": () => 2,
      "io/streams#[resource-drop]output-stream": () => {},
      "io/streams#[method]output-stream.blocking-write-and-flush": (/** @type {number[]} */ ...values) => {
        const [stream = 2, address = 0, length = 0, result = 0] = values;
        writeSync(stream, this.memory(), address, length);
        this.memory()[result] = 0;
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
