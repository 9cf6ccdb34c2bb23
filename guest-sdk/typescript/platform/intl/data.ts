// Reads the table of locale data. js-runtime/intl-data writes its rows.

import { findRow, loadTable } from "stepwell:engine/intl";

loadTable();

/** The locale under which the table has what all locales share. */
export const COMMON = "*";

/** A text that may vary with the plural category of a number. */
export type Forms = string | Record<string, string>;

/** Callers choose the keys, so a cache is emptied at this size to keep a long run's memory flat. */
const CACHE_LIMIT = 1000;

/** Remembers the results of `compute`, which must depend on the key alone. */
export function cache<T>(): (key: string, compute: () => T) => T {
  const known = new Map<string, T>();
  return (key, compute) => {
    const found = known.get(key);
    if (found !== undefined || known.has(key)) return found as T;
    const value = compute();
    if (known.size >= CACHE_LIMIT) known.clear();
    known.set(key, value);
    return value;
  };
}

const rows = cache<unknown>();

/** A row that the locale has or inherits, if there is one. The caller must not change it. */
export function optionalRow<T>(locale: string, key: string): T | undefined {
  return rows(`${locale} ${key}`, () => {
    const json = findRow(locale, key);
    // A row of `null` stands for one that the parent has and the locale lacks.
    return json && (JSON.parse(json) ?? undefined);
  }) as T | undefined;
}

/** A row that every locale has. */
export const row = optionalRow as <T>(locale: string, key: string) => T;

export function hasLocale(locale: string): boolean {
  return findRow(locale, "^") !== undefined;
}

export function pickForm(forms: Forms, category: string): string {
  return typeof forms === "string" ? forms : (forms[category] ?? (forms.other as string));
}

/** Replaces `{0}`, `{1}` and so on. */
export function fill(pattern: string, ...values: string[]): string {
  return pattern.replace(/\{(\d)\}/g, (_, index: string) => values[Number(index)] as string);
}
