/** Decides where the lines break. */

import { type Options, stripVTControlCharacters } from "./options.ts";

const widthOf = (text: string, options: Options): number =>
  (options.colors ? stripVTControlCharacters(text) : text).length;

export function fitsOnOneLine(opening: string, entries: string[], options: Options, indent: number): boolean {
  const room = options.breakLength - indent - opening.length - (options.compact === true ? 0 : 10);
  const width = entries.reduce((sum, entry) => sum + widthOf(entry, options) + 2, 0);
  return width <= room && !opening.includes("\n") && !entries.some((entry) => entry.includes("\n"));
}

/** A longer item is easier to find on a line of its own. */
const WIDEST_SHARED = 20;

/** Fills lines with a long list's short items. The entries of any other list are returned as they are. */
export function inRows(entries: string[], options: Options, indent: number): string[] {
  const isShort = (entry: string): boolean => widthOf(entry, options) <= WIDEST_SHARED && !entry.includes("\n");
  if (entries.length <= 6 || !options.compact || !entries.every(isShort)) return entries;
  const rows: string[] = [];
  let room = 0;
  for (const entry of entries) {
    const width = widthOf(entry, options) + ", ".length;
    if (width <= room) {
      rows[rows.length - 1] += `, ${entry}`;
    } else {
      rows.push(entry);
      room = options.breakLength - indent - 1;
    }
    room -= width;
  }
  return rows;
}
