// The little of WebAssembly's binary format that replacing a module's memory needs.

/** @typedef {{ id: number, body: Uint8Array }} Section */

/** A module and a component both start with this many bytes, and then their sections follow. */
const HEADER_BYTES = 8;
const PAGE_BYTES = 65_536;
const [MEMORY, DATA, DATA_COUNT] = [5, 11, 12];
export const CORE_MODULE = 1;
/** A run of this many zeros ends a data segment. It keeps the number of segments far below what engines allow. */
const GAP_BYTES = 4096;

/** @type {(binary: Uint8Array) => Section[]} */
export function sectionsOf(binary) {
  const sections = [];
  for (let at = HEADER_BYTES; at < binary.length; ) {
    const id = /** @type {number} */ (binary[at++]);
    let size = 0;
    for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
      byte = /** @type {number} */ (binary[at++]);
      size += (byte & 0x7f) * 2 ** shift;
    }
    sections.push({ id, body: binary.subarray(at, at + size) });
    at += size;
  }
  return sections;
}

/**
 * Returns the binary with a new body for each section for which `replace` gives one.
 * @type {(binary: Uint8Array, replace: (section: Section) => Uint8Array | undefined) => Uint8Array}
 */
export function withSections(binary, replace) {
  const pieces = sectionsOf(binary).flatMap((section) => {
    const body = replace(section) ?? section.body;
    return [Uint8Array.of(section.id, ...leb(body.length)), body];
  });
  return Buffer.concat([binary.subarray(0, HEADER_BYTES), ...pieces]);
}

/**
 * Returns the module, changed to start with this memory.
 * @type {(module: Uint8Array, memory: Buffer) => Uint8Array}
 */
export function withMemory(module, memory) {
  const segments = filledRanges(memory).map(([start, end]) => {
    const [active, constant, endOfExpression] = [0, 0x41, 0x0b];
    const head = Uint8Array.of(active, constant, ...leb(start, true), endOfExpression, ...leb(end - start));
    return [head, memory.subarray(start, end)];
  });
  const count = Uint8Array.from(leb(segments.length));
  /** @type {Record<number, Uint8Array>} */
  const bodies = {
    [MEMORY]: Uint8Array.of(1, 0, ...leb(memory.length / PAGE_BYTES)),
    [DATA_COUNT]: count,
    [DATA]: Buffer.concat([count, ...segments.flat()]),
  };
  return withSections(module, ({ id }) => bodies[id]);
}

/** @type {(memory: Buffer) => [number, number][]} */
function filledRanges(memory) {
  const zeros = Buffer.alloc(GAP_BYTES);
  /** @type {[number, number][]} */
  const ranges = [];
  for (let start = 0; start < memory.length; start += GAP_BYTES) {
    if (zeros.compare(memory, start, start + GAP_BYTES) === 0) continue;
    const last = ranges.at(-1);
    if (last?.[1] === start) last[1] += GAP_BYTES;
    else ranges.push([start, start + GAP_BYTES]);
  }
  return ranges;
}

/**
 * Encodes a number from 0 to 2^31 as LEB128.
 * @type {(number: number, isSigned?: boolean) => number[]}
 */
function leb(number, isSigned = false) {
  const [low, rest] = [number & 0x7f, number >>> 7];
  const isLast = rest === 0 && !(isSigned && low & 0x40);
  return isLast ? [low] : [low | 0x80, ...leb(rest, isSigned)];
}
