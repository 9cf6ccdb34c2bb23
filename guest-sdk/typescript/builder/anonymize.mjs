// Takes the files' paths out of a bundle, so that a component is the same wherever it is built.

/** esbuild names the function that wraps a module after the module's path. */
const WRAPPER = /(__(?:esm|commonJS)\(\{(?:async ?)?)("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')(?=\()/g;

/** The numbers in a row of `places`, which starts with a line and a column of the bundle. */
const ROW = 4;

/**
 * Returns `code` with no wrapper named after one of `paths`, and moves the columns in `places` to match.
 * @type {(code: string, paths: Set<string>, places: Uint8Array) => Uint8Array}
 */
export function anonymize(code, paths, places) {
  const rows = new Uint32Array(places.buffer);
  let row = 0;
  const lines = code.split("\n").map((text, index) => {
    let removed = 0;
    /** @type {(column: number) => void} */
    const moveRowsUpTo = (column) => {
      for (; rows[row] === index + 1 && Number(rows[row + 1]) <= column; row += ROW) {
        rows[row + 1] = Number(rows[row + 1]) - removed;
      }
    };
    const shortened = text.replace(WRAPPER, (whole, start, literal, offset) => {
      if (!paths.has(unquote(literal))) return whole;
      moveRowsUpTo(offset + start.length + 1);
      removed += literal.length - 2;
      return `${start}""`;
    });
    moveRowsUpTo(Number.POSITIVE_INFINITY);
    return shortened;
  });
  return Buffer.from(lines.join("\n"));
}

/** @type {(literal: string) => string} */
const unquote = (literal) =>
  literal
    .slice(1, -1)
    .replace(/\\(?:x(\w\w)|u(\w{4})|u\{(\w+)\}|(.))/g, (_, byte, unit, point, other) =>
      other === undefined ? String.fromCodePoint(Number.parseInt(byte ?? unit ?? point, 16)) : other,
    );
