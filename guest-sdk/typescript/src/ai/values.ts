/** Carries the values that the AI SDK has in its messages and results, and that JSON would change, through JSON. */

const TAG = "$stepwell";

type Tagged = { [TAG]: "date" | "url" | "bytes" | "number"; value: string } | { [TAG]: "object"; value: object };

export function pack(value: unknown): unknown {
  // The SDK would read a whole number of this size back as a `bigint`, which the AI SDK cannot send.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return { [TAG]: "number", value: String(value) };
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(pack);
  if (isPlain(value)) {
    const packed = mapValues(value, pack);
    return TAG in value ? { [TAG]: "object", value: packed } : packed;
  }
  if (value instanceof Date) return { [TAG]: "date", value: String(value.getTime()) };
  if (value instanceof URL) return { [TAG]: "url", value: value.href };
  if (value instanceof ArrayBuffer) return pack(new Uint8Array(value));
  if (value instanceof Uint8Array) return { [TAG]: "bytes", value: toBase64(value) };
  return value;
}

export function unpack(packed: unknown): unknown {
  if (typeof packed !== "object" || packed === null) return packed;
  if (Array.isArray(packed)) return packed.map(unpack);
  const tagged = packed as Tagged;
  switch (tagged[TAG]) {
    case "number":
      return Number(tagged.value);
    case "date":
      return new Date(Number(tagged.value));
    case "url":
      return new URL(tagged.value);
    case "bytes":
      return (Uint8Array as unknown as { fromBase64(text: string): Uint8Array }).fromBase64(tagged.value);
    case "object":
      return mapValues(tagged.value, unpack);
    default:
      return mapValues(packed, unpack);
  }
}

function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function mapValues(object: object, change: (value: unknown) => unknown): object {
  const changed: Record<string, unknown> = { ...object };
  for (const key of Object.keys(changed)) changed[key] = change(changed[key]);
  return changed;
}

/** The engine has this method, and its inverse, but the types of ECMAScript 2024 do not. */
function toBase64(bytes: Uint8Array): string {
  return (bytes as unknown as { toBase64(): string }).toBase64();
}
