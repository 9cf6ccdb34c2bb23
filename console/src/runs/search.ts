/** The filters of a search, which have the same names in a link as in the API. */

import { unknownFilter } from "../parts/filters.tsx";
import { merge } from "../route.ts";
import { STATUSES } from "../types.ts";

export const TIMES = ["since", "until", "ended_since", "ended_until"];
const OTHERS = "id_prefix status handler version label error_code parent queue throttle ended retried".split(" ");

/** Release 1's links name a run with `id`. */
export function searchOf(query: URLSearchParams): URLSearchParams {
  return merge({ id_prefix: query.get("id") }, query, { id: null });
}

/** Finds what the host would refuse in a parser's words. */
export function problemWith(search: URLSearchParams): string | undefined {
  const breaks = (name: string, isValid: (value: string) => boolean): boolean => !search.getAll(name).every(isValid);
  if (breaks("status", (value) => STATUSES.some((status) => status === value)))
    return `No run has the status “${search.get("status")}”. Choose one from the list.`;
  if (breaks("version", (value) => /^\d{1,9}$/.test(value))) return "A version is a whole number, such as 3.";
  if (breaks("label", (value) => value.includes("="))) return "Give a label as its name and value, such as plan=pro.";
  const flag = ["ended", "retried"].find((name) => breaks(name, (value) => ["true", "false"].includes(value)));
  if (flag) return `The filter “${flag}” is either true or false.`;
  if (["", "ended_"].some((of) => search.has(`${of}since`) && search.get(`${of}since`) === search.get(`${of}until`)))
    return "The range starts where it ends. A day means its start, so for a whole day, end at the next one.";
  return unknownFilter(search, [...TIMES, ...OTHERS]);
}

const WITHOUT_ZONE = /^(?:(\d{4})-?(\d\d)-?(\d\d)|(today|yesterday|tomorrow))(?:[ T](\d\d?)(:[\d:.,]+)?)?$/i;

/** The host reads a time without a zone as UTC. A person means their own zone, and so must a link that they share. */
export function withZone(typed: string): string {
  const [whole, year, month, day, word, hour = "00", rest = ":00"] = WITHOUT_ZONE.exec(typed) ?? [];
  if (!whole) return typed;
  return `${word ?? `${year}-${month}-${day}`} ${hour}${rest} ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
}
