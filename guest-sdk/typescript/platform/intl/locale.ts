import { maximize, minimize } from "stepwell:engine/intl";
import { CASE_ORDERS } from "./collator.ts";
import { COMMON, optionalRow, row } from "./data.ts";
import { HOUR_CYCLES } from "./date-time-format.ts";
import { choice, flag, keyword, type Options, refuse, text, toOptions } from "./options.ts";
import { canonicalTag, parseTag, rewrite, type Tag, withKeywords } from "./tags.ts";

const SUBTAGS = /^(\w+)(?:-([A-Z]\w{3}))?(?:-([A-Z]{2}|\d{3})\b)?(?:-(.*))?/;
const DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/** The options that replace a subtag, in the order of `SUBTAGS`. */
const SUBTAG_OPTIONS = Object.entries({
  language: /^([a-z]{2,3}|[a-z]{5,8})$/i,
  script: /^[a-z]{4}$/i,
  region: /^([a-z]{2}|\d{3})$/i,
  variants: /^(([a-z\d]{5,8}|\d[a-z\d]{3})(-(?!$)|$))+$/i,
});

interface WeekInfo {
  firstDay: number;
  weekend: number[];
  minimalDays: number;
}

function applyOptions({ base, keywords, others }: Tag, options: Options): string {
  const own = SUBTAGS.exec(base) ?? [];
  const subtags = SUBTAG_OPTIONS.map(([name, shape], index) => {
    const value = text(options, name);
    if (value !== undefined && !shape.test(value)) throw new RangeError(`Invalid ${name} : ${value}`);
    return value ?? own[index + 1];
  });
  const firstDay = DAYS[options.firstDayOfWeek as number] ?? keyword(options, "firstDayOfWeek");
  const tag = withKeywords(subtags.filter(Boolean).join("-"), {
    ...keywords,
    ca: keyword(options, "calendar") ?? keywords.ca,
    co: keyword(options, "collation") ?? keywords.co,
    fw: firstDay ?? keywords.fw,
    hc: choice(options, "hourCycle", HOUR_CYCLES) ?? keywords.hc,
    kf: choice(options, "caseFirst", CASE_ORDERS) ?? keywords.kf,
    kn: flag(options, "numeric")?.toString() ?? keywords.kn,
    nu: keyword(options, "numberingSystem") ?? keywords.nu,
  });
  return canonicalTag(tag + others.join(""));
}

export class Locale {
  readonly #text: string;
  readonly #tag: Tag;

  constructor(tag: unknown, options?: unknown) {
    const canonical = canonicalTag(tag);
    this.#text = options === undefined ? canonical : applyOptions(parseTag(canonical), toOptions(options));
    this.#tag = parseTag(this.#text);
  }

  toString(): string {
    return this.#text;
  }

  maximize(): Locale {
    return new Locale(rewrite(this.#tag.base === "und" ? this.#text.replace("und", "en") : this.#text, maximize));
  }

  minimize(): Locale {
    return new Locale(rewrite(this.#text, minimize));
  }

  get baseName(): string {
    return this.#tag.base;
  }

  get language(): string | undefined {
    return SUBTAGS.exec(this.#tag.base)?.[1];
  }

  get script(): string | undefined {
    return SUBTAGS.exec(this.#tag.base)?.[2];
  }

  get region(): string | undefined {
    return SUBTAGS.exec(this.#tag.base)?.[3];
  }

  get variants(): string | undefined {
    return SUBTAGS.exec(this.#tag.base)?.[4];
  }

  get calendar(): string | undefined {
    return this.#tag.keywords.ca;
  }

  get caseFirst(): string | undefined {
    return this.#tag.keywords.kf;
  }

  get collation(): string | undefined {
    return this.#tag.keywords.co;
  }

  get firstDayOfWeek(): string | undefined {
    return this.#tag.keywords.fw;
  }

  get hourCycle(): string | undefined {
    return this.#tag.keywords.hc;
  }

  get numberingSystem(): string | undefined {
    return this.#tag.keywords.nu;
  }

  get numeric(): boolean {
    return this.#tag.keywords.kn === "";
  }

  getWeekInfo(): WeekInfo {
    const week = optionalRow<WeekInfo>(COMMON, `week/${this.maximize().region}`) ?? row<WeekInfo>(COMMON, "week/001");
    const chosen = DAYS.lastIndexOf(this.firstDayOfWeek ?? "");
    return { ...week, firstDay: chosen > 0 ? chosen : week.firstDay, weekend: [...week.weekend].sort() };
  }

  getTextInfo(): { direction: string } {
    return { direction: row<string[]>(COMMON, "rtl").includes(this.maximize().script ?? "") ? "rtl" : "ltr" };
  }

  get weekInfo(): WeekInfo {
    return this.getWeekInfo();
  }

  get textInfo(): { direction: string } {
    return this.getTextInfo();
  }
}

for (const name of ["calendars", "collations", "hourCycles", "numberingSystems", "timeZones"]) {
  const get = () => refuse(`the ${name} of a Locale`, "A formatter's resolvedOptions gives the one that it uses.");
  Object.defineProperty(Locale.prototype, name, { get, configurable: true });
}
