// Runs a bundle's top-level code in the prebuilt engine, and saves the engine's memory as a component.
//
// The engine's only other state is its stack pointer, which is back at its start by then.

import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { Instance } from "./instance.mjs";
import { CORE_MODULE, sectionsOf, withMemory, withSections } from "./wasm.mjs";

const ENGINE = new URL("../prebuilt/engine.wasm", import.meta.url);
/** The stack comes first in the engine's memory. `scripts/build-js-runtime` sets its size. */
const STACK_BYTES = 4 << 20;
/** A larger snapshot would be too large to deploy. */
const MOST_BYTES = 1 << 30;

/** The engine has printed why. */
export class Refused extends Error {}

export class Engine {
  #component = readFileSync(ENGINE);
  /** The component's first module is the engine, and the others only link it. */
  #module = /** @type {Uint8Array} */ (sectionsOf(this.#component).find(({ id }) => id === CORE_MODULE)?.body);
  /** `stepwell_compile` says why it has an instance of its own. */
  #compiler;
  #loader;

  constructor() {
    // Each function runs briefly, so V8's optimising compiler would take longer than it saves.
    setFlagsFromString("--liftoff-only");
    const module = new WebAssembly.Module(/** @type {BufferSource} */ (this.#module));
    this.#compiler = new Instance(module);
    this.#loader = new Instance(module);
  }

  /** @type {(files: Record<string, Uint8Array>) => void} */
  addFiles(files) {
    for (const [name, bytes] of Object.entries(files)) {
      this.#loader.exports.stepwell_add_file(...this.#loader.pass(Buffer.from(name)), ...this.#loader.pass(bytes));
    }
  }

  /**
   * Returns the component.
   * @type {(code: Uint8Array) => Uint8Array}
   */
  load(code) {
    try {
      this.#evaluate(code);
    } catch (error) {
      // V8's stack ends before the engine's own does.
      if (!(error instanceof RangeError)) throw error;
      throw new Error(
        "error: top-level code, which runs during the build, recurses too deeply; do that in the handler",
      );
    }
    const memory = this.#loader.memory().fill(0, 0, STACK_BYTES);
    if (memory.length > MOST_BYTES) {
      throw new Error("error: top-level code needs more than 1 GiB of memory; load its data in a step instead");
    }
    const isEngine = (/** @type {Uint8Array} */ body) => body.byteOffset === this.#module.byteOffset;
    return withSections(this.#component, ({ body }) => (isEngine(body) ? withMemory(body, memory) : undefined));
  }

  /** @type {(code: Uint8Array) => void} */
  #evaluate(code) {
    for (const instance of [this.#compiler, this.#loader])
      instance.exports.stepwell_keep_bundle(...instance.pass(code, 1));
    const result = this.#compiler.exports.stepwell_compile();
    if (result === 0) throw new Refused();
    const [address = 0, length] = new Uint32Array(this.#compiler.exports.memory.buffer, result, 2);
    const bytecode = new Uint8Array(this.#compiler.exports.memory.buffer, address, length);
    if (this.#loader.exports.stepwell_load(...this.#loader.pass(bytecode)) === 0) throw new Refused();
  }
}
