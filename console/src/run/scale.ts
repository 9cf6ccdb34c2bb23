/** Lays times out from 0 to 1. They are to scale, but for long quiet gaps, which are folded. */

/** A gap is long if it is past both of these: a time, and a multiple of all shorter gaps together. */
const LONG_MS = 1000;
const LONG_FACTOR = 3;
/** Of the width, for one fold and for all. */
const FOLD_SHARE = 0.18;
const FOLDS_SHARE = 0.5;

export interface Scale {
  /** For one of the times that it was made from. */
  place(time: number): number;
  folds: { from: number; to: number }[];
}

export function scaleOf(times: Iterable<number>): Scale {
  const sorted = Float64Array.from(new Set(times)).sort();
  const gaps = sorted.map((time, index) => time - (sorted[index - 1] ?? time));
  let [plain, shortestLong] = [0, Number.POSITIVE_INFINITY];
  for (const gap of gaps.toSorted()) {
    if (gap > LONG_MS && gap > LONG_FACTOR * plain) {
      shortestLong = gap;
      break;
    }
    plain += gap;
  }
  const long = gaps.filter((gap) => gap >= shortestLong).length;
  const folded = plain === 0 ? 1 : Math.min(FOLDS_SHARE, FOLD_SHARE * long);
  const [places, folds] = [new Map<number, number>(), [] as Scale["folds"]];
  let place = 0;
  for (const [index, time] of sorted.entries()) {
    const gap = gaps[index] ?? 0;
    if (gap >= shortestLong) folds.push({ from: time - gap, to: time });
    place += gap >= shortestLong ? folded / long : gap && ((1 - folded) * gap) / plain;
    places.set(time, place);
  }
  return { place: (time) => places.get(time) ?? 1, folds };
}
