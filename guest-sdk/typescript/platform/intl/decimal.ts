// Exact decimal numbers, and their rounding by the digit options of NumberFormat and PluralRules.

import { choice, integer, type Options } from "./options.ts";

/** The value 0.DIGITS × 10^point. The digits have no zero at either end, so those of zero are empty. */
export interface Decimal {
  negative: boolean;
  digits: string;
  point: number;
}

/** A rounded number, as it is shown. */
export interface Shown {
  whole: string;
  fraction: string;
}

const MODES = "ceil floor expand trunc halfCeil halfFloor halfExpand halfTrunc halfEven".split(" ");
const INCREMENTS = [1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000];

export interface DigitOptions {
  minimumIntegerDigits: number;
  minimumSignificantDigits?: number;
  maximumSignificantDigits?: number;
  minimumFractionDigits?: number;
  maximumFractionDigits?: number;
  roundingMode: string;
  roundingIncrement: number;
  trailingZeroDisplay: string;
  roundingPriority: string;
}

/** `least` and `most` are the style's own numbers of fraction digits. */
export function readDigitOptions(options: Options, least: number, most: number, compact: boolean): DigitOptions {
  const read: DigitOptions = {
    minimumIntegerDigits: integer(options, "minimumIntegerDigits", 1, 21) ?? 1,
    minimumSignificantDigits: undefined,
    maximumSignificantDigits: undefined,
    roundingMode: choice(options, "roundingMode", MODES) ?? "halfExpand",
    roundingIncrement: integer(options, "roundingIncrement", 1, 5000) ?? 1,
    trailingZeroDisplay: choice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"]) ?? "auto",
    roundingPriority: choice(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"]) ?? "auto",
  };
  if (!INCREMENTS.includes(read.roundingIncrement)) {
    throw new RangeError(`roundingIncrement value is out of range: it must be one of ${INCREMENTS.join(", ")}`);
  }
  const stepped = read.roundingIncrement !== 1;
  const both = read.roundingPriority !== "auto";
  const significant = options.minimumSignificantDigits !== undefined || options.maximumSignificantDigits !== undefined;
  if (significant || both) {
    read.minimumSignificantDigits = integer(options, "minimumSignificantDigits", 1, 21) ?? 1;
    read.maximumSignificantDigits =
      integer(options, "maximumSignificantDigits", read.minimumSignificantDigits, 21) ?? 21;
  }
  if (!significant || both) {
    const minimum = integer(options, "minimumFractionDigits", 0, 100);
    const maximum = integer(options, "maximumFractionDigits", minimum ?? 0, 100);
    read.minimumFractionDigits = minimum ?? Math.min(least, maximum ?? least);
    read.maximumFractionDigits = maximum ?? Math.max(stepped ? least : most, read.minimumFractionDigits);
    if (compact && !both && minimum === undefined && maximum === undefined) {
      read.minimumFractionDigits = read.maximumFractionDigits = 0;
      read.minimumSignificantDigits = 1;
      read.maximumSignificantDigits = 2;
      read.roundingPriority = "morePrecision";
    }
  }
  if (stepped && read.maximumSignificantDigits)
    throw new TypeError("roundingIncrement needs rounding by fraction digits");
  if (stepped && read.minimumFractionDigits !== read.maximumFractionDigits) {
    throw new RangeError("roundingIncrement needs equal minimumFractionDigits and maximumFractionDigits");
  }
  return read;
}

function normalize(negative: boolean, digits: string, point: number): Decimal {
  let start = 0;
  let end = digits.length;
  while (digits[start] === "0") start++;
  while (end > start && digits[end - 1] === "0") end--;
  return { negative, digits: digits.slice(start, end), point: end > start ? point - start : 1 };
}

/** `Date`'s method is the language's ordinary conversion, and it takes any object. */
function toPrimitive(object: object): unknown {
  return (Reflect.get(object, Symbol.toPrimitive) ?? Date.prototype[Symbol.toPrimitive]).call(object, "number");
}

/** Returns NaN and the infinities as they are. A bigint or a string keeps all of its digits. */
export function toDecimal(input: unknown): Decimal | number {
  const value = typeof input === "object" && input !== null ? toPrimitive(input) : input;
  let source = typeof value === "bigint" ? `${value}` : undefined;
  if (source === undefined) {
    const number = +(value as number);
    if (!Number.isFinite(number)) return number;
    if (number === 0) return { negative: 1 / number < 0, digits: "", point: 1 };
    source = typeof value === "string" ? value.trim() : `${number}`;
    if (typeof value === "string" && /^0[box]/i.test(source)) source = `${BigInt(source)}`;
  }
  const [, sign, whole = "", fraction = "", exponent = 0] = /^([+-]?)(\d*)\.?(\d*)(?:e(.+))?/i.exec(source) ?? [];
  return normalize(sign === "-", whole + fraction, whole.length + Number(exponent));
}

/** Multiplies by a power of ten. */
export function shift(value: Decimal, places: number): Decimal {
  return places && value.digits ? { ...value, point: value.point + places } : value;
}

/** Rounds to a multiple of `increment` × 10^-places. */
function roundAt(value: Decimal, places: number, mode: string, increment: number): Decimal {
  const { negative, digits, point } = value;
  const kept = point + places;
  if (increment === 1 && kept >= digits.length) return value;
  const units = BigInt(kept > 0 ? digits.slice(0, kept).padEnd(kept, "0") : 0);
  const rest = kept < 0 && digits ? `0${digits}` : digits.slice(Math.max(kept, 0));
  const step = BigInt(increment);
  const excess = units % step;
  if (!excess && !rest) return value;

  // This is negative below the midpoint of the two multiples, zero on it, and positive above it.
  const side = 2 * Number(excess) + (rest >= "5" ? 1 : 0) - increment || (rest === "" || rest === "5" ? 0 : 1);
  const half = mode.startsWith("half");
  const rule = half ? mode.slice(4).toLowerCase() : mode;
  const away =
    rule === "even" ? (units / step) % 2n === 1n : rule === "expand" || rule === (negative ? "floor" : "ceil");
  const rounded = `${units - excess + ((half && side ? side > 0 : away) ? step : 0n)}`;
  return normalize(negative, rounded, rounded.length - places);
}

/** Returns the rounded value, and the least number of fraction digits to show. */
export function round(value: Decimal, options: DigitOptions): [Decimal, number] {
  const { maximumSignificantDigits: significant, maximumFractionDigits: places, roundingMode } = options;
  if (significant !== undefined) {
    const rounded = roundAt(value, significant - value.point, roundingMode, 1);
    const finer = significant - rounded.point >= (places ?? 0);
    if (places === undefined || finer === (options.roundingPriority === "morePrecision")) {
      return [rounded, (options.minimumSignificantDigits ?? 1) - rounded.point];
    }
  }
  return [roundAt(value, places ?? 0, roundingMode, options.roundingIncrement), options.minimumFractionDigits ?? 0];
}

export function show({ digits, point }: Decimal, places: number, options: DigitOptions): Shown {
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "";
  const fraction = point < 0 ? "0".repeat(-point) + digits : digits.slice(point);
  const strip = !fraction && options.trailingZeroDisplay === "stripIfInteger";
  return {
    whole: whole.padStart(options.minimumIntegerDigits, "0"),
    fraction: strip ? "" : fraction.padEnd(places, "0"),
  };
}
