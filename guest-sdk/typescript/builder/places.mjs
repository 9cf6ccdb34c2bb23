// Makes the tables by which `platform/stacks.ts` finds the project's file and line for a place in the bundle.
//
// A source map has a segment for every token, and the table needs one row for each original line. A library would
// first make an array of each segment, which took a fifth of a build's time, so this file reads the segments itself.

const DIGITS = new Uint8Array(128);
for (const [value, code] of Buffer.from("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/").entries()) {
  DIGITS[code] = value;
}
const NEXT_SEGMENT = ",".charCodeAt(0);
const NEXT_LINE = ";".charCodeAt(0);

/**
 * `nameOf` returns the name that a stack shows for a source, or `null` to leave its frames out.
 * @type {(sourceMap: string, nameOf: (source: string) => string | null) => Record<"files" | "places", Uint8Array>}
 */
export function placeFiles(sourceMap, nameOf) {
  /** @type {{ sources: string[], mappings: string }} */
  const { sources, mappings } = JSON.parse(sourceMap);
  const names = sources.map((source) => nameOf(decodeURIComponent(source)));
  return { files: Buffer.from(JSON.stringify(names)), places: new Uint8Array(rowsOf(mappings, names).buffer) };
}

/**
 * A segment is a list of differences from the segment before: in the column, the source, its line, and others that are
 * not needed here. Each is in base 64, with five bits to a digit, and its sign in the lowest bit.
 * @type {(mappings: string, names: (string | null)[]) => Uint32Array}
 */
function rowsOf(mappings, names) {
  const bytes = Buffer.from(`${mappings};`, "latin1");
  /** @type {number[]} */
  const rows = [];
  const place = { line: 1, column: 1, source: 0, original: 1 };
  const number = { field: 0, value: 0, shift: 0 };
  const last = { source: -1, original: -1 };
  for (let at = 0; at < bytes.length; at++) {
    const byte = /** @type {number} */ (bytes[at]);
    if (byte === NEXT_SEGMENT || byte === NEXT_LINE) {
      const original = names[place.source] ? place.original : 0;
      if (number.field > 1 && (place.source !== last.source || original !== last.original)) {
        rows.push(place.line, place.column, place.source, original);
        last.source = place.source;
        last.original = original;
      }
      number.field = 0;
      if (byte === NEXT_LINE) {
        place.line++;
        place.column = 1;
      }
      continue;
    }
    const digit = /** @type {number} */ (DIGITS[byte]);
    number.value |= (digit & 31) << number.shift;
    number.shift += 5;
    if (digit & 32) continue;
    const difference = number.value & 1 ? -(number.value >>> 1) : number.value >>> 1;
    if (number.field === 0) place.column += difference;
    else if (number.field === 1) place.source += difference;
    else if (number.field === 2) place.original += difference;
    number.field++;
    number.value = 0;
    number.shift = 0;
  }
  return Uint32Array.from(rows);
}
