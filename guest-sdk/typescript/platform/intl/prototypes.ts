// The methods of the built-in types that take a locale.

import { changeCase } from "stepwell:engine/intl";
import { Collator } from "./collator.ts";
import { cache } from "./data.ts";
import { formatDate, PURPOSES, type Purpose, readSettings, type Settings } from "./date-time-format.ts";
import { NumberFormat } from "./number-format.ts";
import { getCanonicalLocales, languageOf } from "./tags.ts";

export function addMethods(target: object, methods: object): void {
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(target, name, { value, writable: true, configurable: true, enumerable: false });
  }
}

/** A key that stands for the arguments, if they are plain enough to have one. */
function keyOf(locales: unknown, options: unknown): string | undefined {
  if (locales !== undefined && typeof locales !== "string") return undefined;
  let key = locales === undefined ? "" : `${locales.length} ${locales}`;
  if (options === undefined) return key;
  if (options === null || Object.getPrototypeOf(options) !== Object.prototype) return undefined;
  for (const name of Object.getOwnPropertyNames(options)) {
    const value = (options as Record<string, unknown>)[name];
    if (typeof value === "string") key += `,${name}:${value.length} ${value}`;
    else if (typeof value === "number" || typeof value === "boolean") key += `,${name}=${value}`;
    else if (value !== undefined) return undefined;
  }
  return key;
}

/** These methods are called in loops and sorts with the same arguments, so they keep their formatters. */
function reusing<T>(create: (locales: unknown, options: unknown) => T): typeof create {
  const made = cache<T>();
  return (locales, options) => {
    const key = keyOf(locales, options);
    return key === undefined ? create(locales, options) : made(key, () => create(locales, options));
  };
}

const numberFormat = reusing((locales, options) => new NumberFormat(locales, options).format);
for (const prototype of [Number.prototype, BigInt.prototype]) {
  const unwrap: () => unknown = prototype.valueOf;
  addMethods(prototype, {
    toLocaleString(this: unknown, locales?: unknown, options?: unknown): string {
      return numberFormat(locales, options)(unwrap.call(this));
    },
  });
}

const { getTime } = Date.prototype;
for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"] as const) {
  const purpose: Purpose = PURPOSES[name];
  const settings = reusing<Settings>((locales, options) => readSettings(locales, options, purpose));
  addMethods(Date.prototype, {
    [name](this: Date, locales?: unknown, options?: unknown): string {
      const time = getTime.call(this);
      return Number.isNaN(time) ? "Invalid Date" : formatDate(settings(locales, options), time);
    },
  });
}

type Localizable = { toLocaleString(locales: unknown, options: unknown): unknown };

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  addMethods(prototype, {
    toLocaleString(this: ArrayLike<Localizable | undefined>, locales?: unknown, options?: unknown): string {
      const item = (_: unknown, index: number) => {
        const value = this[index];
        return value === undefined || value === null ? "" : `${value.toLocaleString(locales, options)}`;
      };
      return Array.from({ length: this.length }, item).join(",");
    },
  });
}

function toText(value: unknown): string {
  if (value === undefined || value === null) throw new TypeError(`A method of String was called on ${value}`);
  return `${value}`;
}

function inCase(value: unknown, locales: unknown, upper: boolean): string {
  const text = toText(value);
  const language = languageOf(getCanonicalLocales(locales)[0] ?? "en");
  if (!["az", "el", "lt", "tr"].includes(language)) return upper ? text.toUpperCase() : text.toLowerCase();
  // Half of a surrogate pair would not survive the trip to the engine.
  return text.replace(/\P{Surrogate}+/gu, (run) => changeCase(run, language, upper));
}

const comparison = reusing((locales, options) => new Collator(locales, options).compare);
addMethods(String.prototype, {
  localeCompare(this: unknown, that: unknown, locales?: unknown, options?: unknown): number {
    return comparison(locales, options)(toText(this), that);
  },
  toLocaleUpperCase(this: unknown, locales?: unknown): string {
    return inCase(this, locales, true);
  },
  toLocaleLowerCase(this: unknown, locales?: unknown): string {
    return inCase(this, locales, false);
  },
});
