// The patterns among which js-runtime/intl/src/skeleton.rs chooses, in the order that settles ties as ICU does.

/** The letters of each field. skeleton.rs numbers the fields alike. */
const FIELDS = ["G", "y", "ML", "Ec", "d", "abB", "hHkK", "m", "s", "S", "vzZO"];

/**
 * A pattern's fields in their standard order, or nothing if it has one that `Intl` cannot ask for.
 * @param {string} pattern
 */
function fieldsOf(pattern) {
  /** @type {string[]} */
  const fields = FIELDS.map(() => "");
  for (const run of pattern.replace(/'[^']*'/g, " ").match(/([a-zA-Z])\1*/g) ?? []) {
    const field = FIELDS.findIndex((letters) => letters.includes(run[0]));
    if (field < 0) return undefined;
    fields[field] = run;
  }
  if (/[hK]/.test(fields[6])) fields[5] ||= "a";
  else if (fields[6]) fields[5] = "";
  return fields;
}

/**
 * Returns entries of `SKELETON=PATTERN`, joined by `|`. An entry has `~` for `=` if its skeleton was read off its pattern.
 * @param {string[]} styles The patterns of the date and time styles
 * @param {string[][]} available Pairs of a skeleton and its pattern
 */
export function candidates(styles, available) {
  /** @type {Map<string, {base: string, entry: string}>} */
  const found = new Map();
  const add = (/** @type {string} */ pattern, /** @type {string=} */ given) => {
    const fields = fieldsOf(given ?? pattern);
    if (!fields) return;
    const skeleton = fields.join("");
    const shortest = fields.map((run) => (run.length < (/[ML]/.test(run) ? 3 : 4) ? run.slice(0, 1) : run));
    const base = shortest.join("").replace(/a(?=h|K)/, given ? "" : "a");
    if (!given && [...found.values()].some((other) => other.base === base)) return;
    if (pattern.includes("|")) throw new Error(`The pattern ${pattern} has the separator of entries`);
    found.set(skeleton, { base, entry: `${skeleton}${given ? "=" : "~"}${pattern}` });
  };
  for (const pattern of [..."GyMEdaHmsSv", ...styles]) add(pattern);
  // A few patterns have the year of the week, `Y`, by mistake.
  for (const [key, pattern] of available) if (!key.includes("-")) add(pattern.replace(/\bY\b/, "y"), key);
  return [...found.values()]
    .sort((a, b) => a.base.charCodeAt(0) - b.base.charCodeAt(0))
    .map(({ entry }) => entry)
    .join("|");
}
