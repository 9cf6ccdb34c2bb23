// Installs `Intl`. docs/typescript-intl.md says what it has.

import { install } from "../globals.ts";
import { allCollations, Collator } from "./collator.ts";
import { COMMON, optionalRow } from "./data.ts";
import { DateTimeFormat } from "./date-time-format.ts";
import { DisplayNames } from "./display-names.ts";
import { ListFormat } from "./list-format.ts";
import { Locale } from "./locale.ts";
import { NumberFormat } from "./number-format.ts";
import { PluralRules } from "./plural-rules.ts";
import { addMethods } from "./prototypes.ts";
import { RelativeTimeFormat } from "./relative-time-format.ts";
import { Segmenter } from "./segmenter.ts";
import { getCanonicalLocales, supportedLocalesOf } from "./tags.ts";

function supportedValuesOf(key: unknown): string[] {
  if (key === "calendar") return ["gregory"];
  if (key === "collation") return allCollations();
  const values = optionalRow<string[]>(COMMON, `values/${key}`);
  if (!values) throw new RangeError(`Invalid key : ${key}`);
  return [...values];
}

function addTag(target: object, value: string): void {
  Object.defineProperty(target, Symbol.toStringTag, { value, configurable: true });
}

const intl = {};
addTag(intl, "Intl");
addMethods(intl, { getCanonicalLocales, supportedValuesOf });

/** The oldest three can also be called without `new`. */
const callable = { Collator, DateTimeFormat, NumberFormat };
const classes = { ...callable, DisplayNames, ListFormat, Locale, PluralRules, RelativeTimeFormat, Segmenter };
for (const [name, type] of Object.entries(classes)) {
  const exposed =
    name in callable ? new Proxy(type, { apply: (_type, _this, list) => Reflect.construct(type, list) }) : type;
  Object.defineProperty(type, "name", { value: name });
  addTag(type.prototype, `Intl.${name}`);
  addMethods(type.prototype, { constructor: exposed });
  if (type !== Locale) addMethods(type, { supportedLocalesOf });
  addMethods(intl, { [name]: exposed });
}

install({ Intl: intl });
