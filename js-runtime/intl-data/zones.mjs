// The rows for the names of time zones. A metazone is a group of zones that share a name, such as "Central European Time".

import { main, read, supplemental } from "./cldr.mjs";

const { primaryZones } = supplemental("primaryZones");
const { metazoneInfo, metazones: references } = supplemental("metaZones").metaZones;

/**
 * Flattens CLDR's tree of zones, in which America/Indiana/Knox is three levels deep.
 * @param {object} tree
 * @returns {[string, Record<string, Record<string, string>>][]}
 */
function flatten(tree, prefix = "") {
  return Object.entries(tree).flatMap(([name, node]) =>
    Array.isArray(node) || node._type ? [[prefix + name, node]] : flatten(node, `${prefix}${name}/`),
  );
}

/** Metazones are numbered, since their names would be a third of each row. */
const metazones = [...new Set(JSON.stringify(metazoneInfo).match(/(?<="_mzone":")\w+/g))].sort();

/**
 * @param {import("./cldr.mjs").Rows} rows
 * @param {string} locale
 */
export function addZones(rows, locale) {
  const names = main("dates", locale, "timeZoneNames").dates.timeZoneNames;
  rows.set("gmt", [names.gmtFormat, ...names.hourFormat.split(";")]);
  rows.set("places", [names.regionFormat, names.fallbackFormat]);
  const numbered = metazones.map((name, number) => [number, names.metazone?.[name] ?? {}]);
  for (const [id, { long, short, exemplarCity }] of [...numbered, ...flatten(names.zone ?? {})]) {
    for (const [key, texts] of Object.entries({ Z: long, z: short })) {
      const all = [texts?.standard, texts?.daylight, texts?.generic].map((text) => (text === "∅∅∅" ? undefined : text));
      if (all.some(Boolean)) rows.set(`${key}/${id}`, all.slice(0, all.findLastIndex(Boolean) + 1));
    }
    const city = `${id}`.replace(/.*\//, "");
    if (exemplarCity && exemplarCity !== city.replaceAll("_", " ")) rows.set(`x/${id}`, exemplarCity);
  }
}

/** @param {import("./cldr.mjs").Rows} rows */
export function addCommonZones(rows) {
  /** @type {Map<string, string>} */
  const countries = new Map();
  for (const [id, zone] of Object.entries(read("bcp47/bcp47/timezone").keyword.u.tz)) {
    if (!zone._alias || zone._deprecated) continue;
    const [name, ...aliases] = zone._alias.split(" ");
    for (const alias of aliases) rows.set(`alias/${alias}`, name);
    if (/^(?!Etc)\w+\//.test(name)) countries.set(name, zone._region ?? id.slice(0, 2).toUpperCase());
  }
  rows.set("values/timeZone", [...countries.keys()].sort());
  for (const [zone, country] of countries) {
    const alone = [...countries.values()].filter((other) => other === country).length === 1;
    rows.set(`country/${zone}`, [country, alone || primaryZones[country] === zone]);
  }
  for (const { mapZone } of references) {
    rows.set(`reference/${metazones.indexOf(mapZone._other)}/${mapZone._territory}`, mapZone._type);
  }

  const seconds = (/** @type {string} */ time) => Date.parse(`${time.replace(" ", "T")}Z`) / 1000;
  for (const [zone, uses] of flatten(metazoneInfo.timezone)) {
    const spans = Object.values(uses).map(({ usesMetazone: { _from, _to, _mzone } }) => [
      seconds(_from ?? "1970-01-01 00:00"),
      seconds(_to ?? "9999-12-31 23:59"),
      metazones.indexOf(_mzone),
    ]);
    rows.set(`metazones/${zone}`, spans);
  }
}
