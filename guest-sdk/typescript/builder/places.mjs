// Makes the tables by which `platform/stacks.ts` finds the project's file and line for a place in the bundle.

import { decodedMappings, TraceMap } from "@jridgewell/trace-mapping";

/**
 * `nameOf` returns the name that a stack shows for a source, or `null` to leave its frames out.
 * @type {(sourceMap: string, nameOf: (source: string) => string | null) => Record<string, Uint8Array>}
 */
export function placeFiles(sourceMap, nameOf) {
  const map = new TraceMap(sourceMap);
  const names = map.sources.map((source) => nameOf(decodeURIComponent(source ?? "")));
  /** @type {number[]} */
  const rows = [];
  for (const [line, pieces] of decodedMappings(map).entries()) {
    for (const [column, source = 0, original = 0] of pieces) {
      const place = names[source] ? original + 1 : 0;
      if (source !== rows.at(-2) || place !== rows.at(-1)) rows.push(line + 1, column + 1, source, place);
    }
  }
  return { files: Buffer.from(JSON.stringify(names)), places: new Uint8Array(Uint32Array.from(rows).buffer) };
}
