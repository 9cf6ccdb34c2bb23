/** The options of `util.inspect`, and its colours. */

export const defaultOptions = {
  showHidden: false,
  depth: 2 as number | null,
  colors: false,
  customInspect: true,
  maxArrayLength: 100 as number | null,
  maxStringLength: 10_000 as number | null,
  breakLength: 80,
  compact: 3 as number | boolean,
  sorted: false as boolean | ((left: string, right: string) => number),
  getters: false as boolean | "get" | "set",
  numericSeparator: false,
};

export type Options = typeof defaultOptions & { stylize(text: string, style: string): string };

/** The ANSI codes that start and end each style. */
export const colors: Record<string, [number, number] | undefined> = {
  reset: [0, 0],
  bold: [1, 22],
  dim: [2, 22],
  italic: [3, 23],
  underline: [4, 24],
  blink: [5, 25],
  inverse: [7, 27],
  hidden: [8, 28],
  strikethrough: [9, 29],
  gray: [90, 39],
  grey: [90, 39],
};
for (const [at, name] of ["Black", "Red", "Green", "Yellow", "Blue", "Magenta", "Cyan", "White"].entries()) {
  colors[name.toLowerCase()] = [30 + at, 39];
  colors[`${name.toLowerCase()}Bright`] = [90 + at, 39];
  colors[`bg${name}`] = [40 + at, 49];
  colors[`bg${name}Bright`] = [100 + at, 49];
}

export const styles: Record<string, string> = {
  bigint: "yellow",
  boolean: "yellow",
  date: "magenta",
  null: "bold",
  number: "yellow",
  regexp: "red",
  special: "cyan",
  string: "green",
  symbol: "green",
  undefined: "grey",
};

export function paint(text: string, color: string | undefined): string {
  const codes = colors[color ?? ""];
  return codes ? `\x1b[${codes[0]}m${text}\x1b[${codes[1]}m` : text;
}

const plain = (text: string): string => text;
const colored = (text: string, style: string): string => paint(text, styles[style]);

export function withDefaults(given: Partial<Options> | undefined): Options {
  const options = { ...defaultOptions, stylize: plain, ...given };
  if (options.colors) options.stylize = colored;
  return options;
}

/** Removes ANSI control sequences, and commands such as hyperlinks. */
export function stripVTControlCharacters(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for.
  return text.replace(/(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)/g, "");
}
