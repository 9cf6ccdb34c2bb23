// Runs a script's top-level code in the JavaScript engine, and saves the result as a component.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { componentize } from "@bytecodealliance/componentize-js";

/**
 * The generated bindings free a call's arguments only when the run ends, and measure each string in a
 * loop. This takes over their encoder, by being declared later. No call has more strings than the ring.
 */
const ENCODER = `
const ring = Array.from({ length: 6 }, () => ({ ptr: 1, room: 0 }));
let turn = 0;
function _utf8AllocateAndEncode(text, realloc, memory) {
  if (typeof text !== "string") throw new contentGlobal.TypeError("expected a string, and got " + typeof text);
  const bytes = TEXT_ENCODER_UTF8.encode(text), slot = ring[turn++ % ring.length];
  if (bytes.length > slot.room) {
    slot.room = Math.max(bytes.length, 2 * slot.room);
    slot.ptr = realloc(0, 0, 1, slot.room);
  }
  new Uint8Array(memory.buffer, slot.ptr, bytes.length).set(bytes);
  return { ptr: slot.ptr, len: bytes.length };
}`;

const main = import.meta.resolve("@bytecodealliance/componentize-js");
const { splicer } = await import(new URL("../lib/spidermonkey-embedding-splicer.js", main).href);
const { spliceBindings } = splicer;
splicer.spliceBindings = (/** @type {unknown[]} */ ...values) => {
  const spliced = spliceBindings(...values);
  return { ...spliced, jsBindings: spliced.jsBindings.replaceAll(/^ *_debugLog\([^;]*;/gm, "") + ENCODER };
};

/** @type {(code: string, witPath: string) => Promise<Uint8Array>} */
export async function componentOf(code, witPath) {
  // componentize-js splits the script's path at spaces, and keeps it in the component.
  const folder = mkdtempSync(join(tmpdir(), "stepwell-"));
  try {
    writeFileSync(join(folder, "bundle.js"), code);
    process.chdir(folder);
    const sourcePath = join(folder, "bundle.js");
    return (await componentize({ sourcePath, witPath, worldName: "handler", disableFeatures: ["fetch-event"] }))
      .component;
  } catch (error) {
    const [, reason] = /stepwell-refusal:(".*")/.exec(String(error)) ?? [];
    throw reason ? new Error(`error: ${JSON.parse(reason)}`) : error;
  } finally {
    process.chdir(tmpdir());
    rmSync(folder, { recursive: true });
  }
}
