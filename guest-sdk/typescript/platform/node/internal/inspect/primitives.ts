import type { Options } from "./options.ts";

const ESCAPES: Record<string, string> = { "\b": "b", "\t": "t", "\n": "n", "\f": "f", "\r": "r", "\\": "\\", "'": "'" };

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Uses the first kind of quote that needs no escaping. */
export function quote(text: string): string {
  const fits = (mark: string): boolean => !text.includes(mark) && !(mark === "`" && text.includes("${"));
  const mark = ["'", '"', "`"].find(fits) ?? "'";
  const escaped = text.replace(/[\p{Cc}\p{Cs}\\']/gu, (character) => {
    if (character === "'" && mark !== "'") return character;
    const code = character.charCodeAt(0).toString(16);
    return `\\${ESCAPES[character] ?? (code.length > 2 ? `u${code}` : `x${code.toUpperCase().padStart(2, "0")}`)}`;
  });
  return mark + escaped + mark;
}

function showString(whole: string, options: Options, indent: number): string {
  const text = whole.slice(0, options.maxStringLength ?? undefined);
  const isLong = options.compact !== true && text.length > Math.max(16, options.breakLength - indent - 4);
  const lines = isLong && text.includes("\n") ? text.split(/(?<=\n)/) : [text];
  const shown = lines.map((line) => options.stylize(quote(line), "string")).join(` +\n${" ".repeat(indent + 2)}`);
  return text.length < whole.length ? `${shown}... ${counted(whole.length - text.length, "more character")}` : shown;
}

function withSeparators(number: string): string {
  const [whole = "", fraction] = number.split(".");
  const grouped = whole.replace(/\B(?=(\d{3})+$)/g, "_");
  return fraction ? `${grouped}.${fraction.replace(/\d{3}(?!$)/g, "$&_")}` : grouped;
}

export function showPrimitive(value: unknown, options: Options, indent = 0): string {
  if (typeof value === "string") return showString(value, options, indent);
  let text = Object.is(value, -0) ? "-0" : String(value);
  if (options.numericSeparator && /^-?[\d.]+$/.test(text)) text = withSeparators(text);
  return options.stylize(typeof value === "bigint" ? `${text}n` : text, value === null ? "null" : typeof value);
}
