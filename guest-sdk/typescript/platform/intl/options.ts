// Reads the options of a constructor, and refuses what is not implemented.

export type Options = Record<string, unknown>;

export const WIDTHS = ["long", "short", "narrow"] as const;
export type Width = (typeof WIDTHS)[number];

export function toOptions(options: unknown): Options {
  if (options === null) throw new TypeError("The options must be an object, not null");
  return Object(options);
}

export function text(options: Options, name: string): string | undefined {
  const value = options[name];
  return value === undefined ? undefined : `${value}`;
}

export function flag(options: Options, name: string): boolean | undefined {
  const value = options[name];
  return value === undefined ? undefined : Boolean(value);
}

export function choice<const T extends string>(options: Options, name: string, allowed: readonly T[]): T | undefined {
  const value = options[name];
  if (value === undefined) return undefined;
  const chosen = `${value}` as T;
  if (allowed.includes(chosen)) return chosen;
  throw new RangeError(`Value ${chosen} out of range for the option ${name}, which takes ${allowed.join(", ")}`);
}

export function integer(options: Options, name: string, least: number, most: number): number | undefined {
  if (options[name] === undefined) return undefined;
  const value = +(options[name] as number);
  if (value >= least && value <= most) return Math.floor(value);
  throw new RangeError(`${name} value is out of range: it must be from ${least} to ${most}`);
}

/** An option whose value could stand in a tag's `-u-` extension, such as a calendar. */
export function keyword(options: Options, name: string): string | undefined {
  const value = text(options, name);
  if (value === undefined || /^[a-z\d]{3,8}(-[a-z\d]{3,8})*$/i.test(value)) return value?.toLowerCase();
  throw new RangeError(`Invalid ${name} : ${value}`);
}

export function refuse(what: string, remedy: string): never {
  throw new RangeError(`Stepwell's Intl does not support ${what}. ${remedy}`);
}

/** A copy for `resolvedOptions`, which leaves out what does not apply. */
export function defined(options: object): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}
