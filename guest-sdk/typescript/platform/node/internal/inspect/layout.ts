/** Decides where the lines break. The numbers here make them break where Node.js does. */

import { type Options, stripVTControlCharacters } from "./options.ts";

const widthOf = (text: string, options: Options): number =>
  (options.colors ? stripVTControlCharacters(text) : text).length;

export function fitsOnOneLine(opening: string, entries: string[], options: Options, indent: number): boolean {
  const room = options.breakLength - indent - opening.length - (options.compact === true ? 0 : 10);
  const width = entries.reduce((sum, entry) => sum + widthOf(entry, options) + 2, 0);
  return width <= room && !opening.includes("\n") && !entries.some((entry) => entry.includes("\n"));
}

/** Returns how many columns make a long list of short items roughly square. `spare` entries follow the items. */
function columnCount(widths: number[], spare: number, options: Options, indent: number): number {
  const cell = widths.reduce((most, width) => Math.max(most, width), 0) + 2;
  const total = widths.reduce((sum, width) => sum + width + 2, 0);
  const isUneven = cell > 8 && total <= 5 * cell;
  if (isUneven || 3 * cell >= options.breakLength - indent) return 1;
  const typicalCell = Math.max(cell - 3 - Math.sqrt(cell - total / (widths.length + spare)), 1);
  // A character is about two and a half times as tall as it is wide.
  const square = Math.round(Math.sqrt((2.5 * widths.length) / typicalCell));
  return Math.min(square, Math.floor((options.breakLength - indent) / cell), 4 * Number(options.compact), 15);
}

/** Joins a list's entries into rows, or returns them as they are. The last is left alone if the list `isCut`. */
export function inRows(entries: string[], isCut: boolean, isNumeric: boolean, options: Options, indent: number) {
  if (entries.length <= 6 || typeof options.compact !== "number" || options.compact < 1) return entries;
  const items = isCut ? entries.slice(0, -1) : entries;
  const widths = items.map((item) => widthOf(item, options));
  const count = columnCount(widths, Number(isCut), options, indent);
  if (count <= 1) return entries;
  const columns = Array<number>(count).fill(0);
  for (const [at, width] of widths.entries()) columns[at % count] = Math.max(columns[at % count] as number, width);
  const rows: string[] = [];
  for (let start = 0; start < items.length; start += count) {
    const cells = items.slice(start, start + count).map((item, column, row) => {
      const padding = " ".repeat((columns[column] as number) - (widths[start + column] as number));
      if (column === row.length - 1) return isNumeric ? padding + item : item;
      return isNumeric ? `${padding}${item}, ` : `${item}, ${padding}`;
    });
    rows.push(cells.join(""));
  }
  return [...rows, ...entries.slice(items.length)];
}
