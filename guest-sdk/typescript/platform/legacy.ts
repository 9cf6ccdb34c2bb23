/** What release 1's engine had beyond the standards, and QuickJS lacks. */

import { lastMatch } from "stepwell:engine";
import { settings } from "./settings.ts";

type Reader = (input: string, offsets: number[]) => string;

const group =
  (number: number): Reader =>
  (input, offsets) =>
    input.slice(offsets[2 * number] ?? 0, offsets[2 * number + 1] ?? 0);

const MATCH_READERS: [names: string[], read: Reader][] = [
  [["input", "$_"], (input) => input],
  [["lastMatch", "$&"], group(0)],
  [["lastParen", "$+"], (input, offsets) => (offsets.length > 2 ? group(offsets.length / 2 - 1)(input, offsets) : "")],
  [["leftContext", "$`"], (input, offsets) => input.slice(0, offsets[0])],
  [["rightContext", "$'"], (input, offsets) => input.slice(offsets[1])],
  ...Array.from({ length: 9 }, (_, index): [string[], Reader] => [[`$${index + 1}`], group(index + 1)]),
];

for (const [names, read] of MATCH_READERS) {
  const get = (): string => {
    const [input = "", ...offsets] = lastMatch();
    return read(input, offsets);
  };
  for (const name of names) Object.defineProperty(RegExp, name, { get, configurable: true });
}

const ZONE_NAME = settings.edition === 1 ? "UTC" : "Coordinated Universal Time";

for (const method of ["toString", "toTimeString"] as const) {
  // A proxy still passes for a built-in function, by which `util.format` decides how to show a date.
  Date.prototype[method] = new Proxy(Date.prototype[method], {
    apply(withoutZone, date: Date): string {
      const text = withoutZone.call(date);
      return Number.isNaN(date.getTime()) ? text : `${text} (${ZONE_NAME})`;
    },
  });
}
