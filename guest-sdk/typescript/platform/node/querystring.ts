import { Buffer } from "./internal/buffer-class.ts";
import { coded } from "./internal/errors.ts";

export type Query = Record<string, string | string[]>;

function percentEncode(value: unknown): string {
  const text = `${value}`;
  if (!text.isWellFormed()) throw coded(new URIError("URI malformed"), "ERR_INVALID_URI");
  return encodeURIComponent(text);
}

/** A `%` that starts no escape stays, and bytes that are not UTF-8 are replaced. */
function percentDecode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text.replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
  }
}

function textOf(value: unknown): string {
  const isShown = ["string", "bigint", "boolean"].includes(typeof value) || Number.isFinite(value);
  return isShown ? String(value) : "";
}

export function stringify(
  query: unknown,
  separator?: string | null,
  equals?: string | null,
  options?: { encodeURIComponent?: (text: string) => string },
): string {
  if (typeof query !== "object" || query === null) return "";
  const encodeText = options?.encodeURIComponent ?? querystring.escape;
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().map((value) => encodeText(name) + (equals || "=") + encodeText(textOf(value))),
  );
  return pairs.join(separator || "&");
}

export function parse(
  text: unknown,
  separator?: string | null,
  equals?: string | null,
  options?: { maxKeys?: number; decodeURIComponent?: (text: string) => string },
): Query {
  const query: Query = Object.create(null);
  if (typeof text !== "string") return query;
  const custom = options?.decodeURIComponent;
  const decodeText = (part: string): string => {
    try {
      return custom ? custom(part.replaceAll("+", "%20")) : querystring.unescape(part.replaceAll("+", " "));
    } catch {
      return percentDecode(part.replaceAll("+", " "));
    }
  };
  const maxKeys = options?.maxKeys ?? 1000;
  const sign = equals || "=";
  for (const pair of text.split(separator || "&", maxKeys > 0 && Number.isFinite(maxKeys) ? maxKeys : undefined)) {
    if (pair === "") continue;
    const at = pair.indexOf(sign);
    const name = decodeText(at < 0 ? pair : pair.slice(0, at));
    const value = at < 0 ? "" : decodeText(pair.slice(at + sign.length));
    const earlier = query[name];
    if (Array.isArray(earlier)) earlier.push(value);
    else query[name] = earlier === undefined ? value : [earlier, value];
  }
  return query;
}

// As in Node.js, assigning to `escape` or `unescape` changes what the other functions use.
const querystring = {
  parse,
  stringify,
  decode: parse,
  encode: stringify,
  escape: percentEncode,
  unescape: percentDecode,
};

export { parse as decode, percentDecode as unescape, percentEncode as escape, stringify as encode };
export default querystring;
