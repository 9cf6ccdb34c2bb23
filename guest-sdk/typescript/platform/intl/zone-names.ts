// The names of time zones, as "Time Zone Names" in Unicode's TS #35 composes them. A metazone is a group of zones that
// share a name for a while, such as "Central European Time".

import { maximize } from "stepwell:engine/intl";
import { COMMON, fill, optionalRow, row } from "./data.ts";
import { localDigits } from "./numbering.ts";
import { type Offset, offsetAt } from "./zones.ts";

const [STANDARD, GENERIC] = [0, 2];

/** A zone counts as having daylight saving time if it has some within 184 days. These are the days to look at. */
const NEARBY_DAYS = [0, -184, -138, -92, -46, 46, 92, 138, 184];

/** A winter and a summer day of the last year whose zone rules the names take into account. */
const LAST_KNOWN = [Date.UTC(2025, 0, 15), Date.UTC(2025, 6, 15)] as const;

/** The zone rules are newer than the names. A zone that has since changed its standard time has left its metazone. */
function hasMoved(zone: string, time: number): boolean {
  const now = offsetAt(zone, time);
  if (time < LAST_KNOWN[1] || now.daylight) return false;
  return LAST_KNOWN.map((known) => offsetAt(zone, known)).every(
    (then) => then.daylight || then.seconds !== now.seconds,
  );
}

function metazoneAt(zone: string, time: number): number | undefined {
  if (hasMoved(zone, time)) return undefined;
  const spans = optionalRow<[from: number, to: number, metazone: number][]>(COMMON, `metazones/${zone}`);
  return spans?.find(([from, to]) => time >= from * 1000 && time < to * 1000)?.[2];
}

/** The standard, daylight or generic name of a zone or a metazone. */
function named(locale: string, id: string | number | undefined, long: boolean, kind: number): string | undefined {
  return (
    optionalRow<(string | null)[]>(locale, `${long ? "Z" : "z"}/${id === "UTC" ? "Etc/UTC" : id}`)?.[kind] ?? undefined
  );
}

/** A name such as "EDT" or "Eastern Daylight Time", if the locale has one. */
export function specificName(locale: string, zone: string, time: number, long: boolean): string | undefined {
  const { daylight } = offsetAt(zone, time);
  return named(locale, zone, long, daylight) ?? named(locale, metazoneAt(zone, time), long, daylight);
}

/** A name such as "ET", "Eastern Time" or "Germany Time", which holds all year. */
export function genericName(locale: string, zone: string, time: number, long: boolean): string | undefined {
  const own = named(locale, zone, long, GENERIC);
  if (own) return own;
  const metazone = metazoneAt(zone, time);
  const shared = named(locale, metazone, long, GENERIC);
  if (metazone !== undefined && !NEARBY_DAYS.some((days) => offsetAt(zone, time + days * 86_400_000).daylight)) {
    const standard = named(locale, zone, long, STANDARD) ?? named(locale, metazone, long, STANDARD);
    if (standard && standard.toLowerCase() !== shared?.toLowerCase()) return standard;
  }

  const [country, primary] = optionalRow<[string, boolean]>(COMMON, `country/${zone}`) ?? [];
  const [placeFormat, qualifiedFormat] = row<[string, string]>(locale, "places");
  const place = (wholeCountry?: boolean) =>
    wholeCountry
      ? (optionalRow<string>(locale, `t/${country}`) ?? `${country}`)
      : (optionalRow<string>(locale, `x/${zone}`) ?? zone.replace(/.*\//, "").replaceAll("_", " "));
  if (!shared) return country && fill(placeFormat, place(primary));

  // The shared name means the time of the reference zone in the reader's region. A zone that differs adds its place.
  const reference = (region?: string) =>
    optionalRow<string>(COMMON, `reference/${metazone}/${region}`) ??
    optionalRow<string>(COMMON, `reference/${metazone}/001`);
  const here = offsetAt(zone, time);
  const there = offsetAt(reference(maximize(locale)?.split("-")[2]) ?? zone, time);
  if (here.seconds === there.seconds && here.daylight === there.daylight) return shared;
  return fill(qualifiedFormat, place(reference(country) === zone), shared);
}

/** A name such as "GMT-4" or "GMT-04:00". */
export function offsetName(locale: string, system: string, { seconds }: Offset, long: boolean): string {
  const [pattern, ahead, behind] = row<[string, string, string]>(locale, "gmt");
  const size = Math.abs(seconds);
  const fields = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  const shown = fields.slice(0, size % 60 ? 3 : long || size % 3600 ? 2 : 1);
  const digits = shown.map((field, index) => `${field}`.padStart(index || long ? 2 : 1, "0"));
  const offset = (seconds < 0 ? behind : ahead).replace(/H+(.*)mm(.*)/, (_, separator: string, rest: string) =>
    digits.length > 1 ? digits.join(separator) + rest : digits.join(),
  );
  return fill(pattern, localDigits(offset, system));
}
