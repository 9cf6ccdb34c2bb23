// The pieces that `formatToParts` returns, and that `format` joins.

export interface Part {
  type: string;
  value: string;
  unit?: string;
}

export function join(parts: Part[]): string {
  let joined = "";
  for (let index = 0; index < parts.length; index++) joined += (parts[index] as Part).value;
  return joined;
}

/** Returns new parts, with neighbouring literals merged and empty ones left out. */
export function tidy(parts: Part[]): Part[] {
  const merged: Part[] = [];
  for (const part of parts) {
    const last = merged.at(-1);
    if (part.type === "literal" && last?.type === "literal") last.value += part.value;
    else if (part.value || part.type === "element") merged.push({ ...part });
  }
  return merged;
}

export const literal = (value: string): Part => ({ type: "literal", value });

const PADDED = /^([\s\u061c\u200e\u200f\u202a-\u202e]*)(.*?)([\s\u061c\u200e\u200f\u202a-\u202e]*)$/s;

/** A part, with the spaces and marks of direction around it as literals. */
export function trimmed(type: string, value: string): Part[] {
  if (!value) return [];
  const [, before = "", core = "", after = ""] = PADDED.exec(value) ?? [];
  return [literal(before), { type, value: core }, literal(after)].filter((part) => part.value);
}

/** Puts `inner` in place of the pattern's `{0}`. Some patterns, such as Arabic's for two, spell the number out. */
export function surround(pattern: string, type: string, inner: Part[]): Part[] {
  const [before = "", after] = pattern.split("{0}");
  return after === undefined ? trimmed(type, before) : [...trimmed(type, before), ...inner, ...trimmed(type, after)];
}
