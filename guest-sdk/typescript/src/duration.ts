import { Failure } from "./failure.ts";

const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** Milliseconds, or a number and a unit, as in `"1.5s"` and `"7d"`. */
export type Duration = number | `${number}${keyof typeof UNITS}`;

/** Rounds up, so that no wait is shorter than was asked. A time that has passed is 0. */
export function millis(duration: Duration): number {
  const value = typeof duration === "number" ? duration : parse(duration);
  if (Number.isNaN(value)) {
    const message = `${duration} is no duration; give milliseconds, or a number and ms, s, m, h, d or w, as in "7d"`;
    throw new Failure("invalid-option", message);
  }
  return Math.min(Math.max(Math.ceil(value), 0), Number.MAX_SAFE_INTEGER);
}

export function optionalMillis(duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : millis(duration);
}

function parse(text: string): number {
  const [, number, unit] = /^([-+\d.eE]+) ?(ms|s|m|h|d|w)$/.exec(text) ?? [];
  // 1.1 * 1000 is a hair over 1100, which must not round up.
  return Number((Number(number) * UNITS[unit as keyof typeof UNITS]).toFixed(6));
}
