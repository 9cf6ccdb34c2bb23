// Time zones, and their offsets.

import { zoneName, zoneOffset } from "stepwell:engine/intl";
import { COMMON, optionalRow } from "./data.ts";

export interface Offset {
  seconds: number;
  daylight: 0 | 1;
}

/** Returns CLDR's name for the zone, which is the one that Node.js reports, or a fixed offset as "+05:30". */
export function canonicalZone(given: string): string {
  const [, sign, hours, minutes = "00"] = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(given) ?? [];
  if (sign) return `${hours === "00" && minutes === "00" ? "+" : sign}${hours}:${minutes}`;
  const name = zoneName(given);
  if (name === undefined || name === "Factory") {
    throw new RangeError(`Invalid time zone specified: ${given}. Use an IANA name, such as America/Los_Angeles.`);
  }
  const canonical = optionalRow<string>(COMMON, `alias/${name}`) ?? name;
  return canonical === "Etc/UTC" || canonical === "Etc/GMT" ? "UTC" : canonical;
}

export function offsetAt(zone: string, time: number): Offset {
  if (zone === "UTC") return { seconds: 0, daylight: 0 };
  if (zone[0] === "+" || zone[0] === "-") {
    const minutes = Number(zone.slice(1, 3)) * 60 + Number(zone.slice(4));
    return { seconds: (zone[0] === "-" ? -60 : 60) * minutes, daylight: 0 };
  }
  const found = zoneOffset(zone, Math.floor(time / 1000));
  return { seconds: found[0], daylight: found[1] };
}
