/** Times and amounts, in plain words. */

export const UNITS: [string, number][] = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

export function span(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ["ms", 1];
  const amount = Math.max(milliseconds, 0) / size;
  return `${amount < 10 ? Math.round(amount * 10) / 10 : Math.round(amount)} ${unit}`;
}

/** The largest unit that needs no rounding, and its size. */
export function exactUnit(milliseconds: number): [string, number] {
  return UNITS.find(([, size]) => milliseconds % size === 0) ?? ["ms", 1];
}

export function exactSpan(milliseconds: number): string {
  const [unit, size] = exactUnit(milliseconds);
  return `${milliseconds / size} ${unit}`;
}

export function relative(time: string): string {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  const rounded = span(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead > 0 ? `in ${rounded}` : `${rounded} ago`;
}

export function clock(time: string | number): string {
  return new Date(time).toLocaleTimeString("en-GB");
}

const DATE_AND_TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** In the browser's zone. */
export function dateAndTime(time: string | number): string {
  return DATE_AND_TIME.format(new Date(time));
}

export function figure(number: number): string {
  return number.toLocaleString("en");
}

export function count(number: number, noun: string, plural = `${noun}s`): string {
  return `${figure(number)} ${number === 1 ? noun : plural}`;
}

/** As one word of a POSIX shell's command. */
export function shellWord(text: string): string {
  return /^[\w.:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
