/** JSON in which an integer past 2^53 is a `bigint`, as in a handler. That takes a runtime with `JSON.rawJSON`. */

const native = JSON as unknown as { rawJSON?(text: string): unknown };

const AS_BLOB = "store it with putBlob, and send the handle";
/** The remedy for each kind of object that holds data, and would quietly become `{}`. */
const REMEDIES = new Map([
  ["Promise", "await it first"],
  ["Response", "read its body first"],
  ...["Blob", "File", "ArrayBuffer", "DataView", "ReadableStream"].map((kind) => [kind, AS_BLOB] as const),
]);

export function encode(value: unknown): string {
  return JSON.stringify(value, check);
}

/**
 * Also refuses bytes, streams and the like, which would quietly become `{}`. A function inside an object is left out as
 * usual, since the results of database drivers have some. `undefined` becomes `null`.
 */
export function encodeResult(value: unknown): string {
  const text: string | undefined = JSON.stringify(
    value ?? null,
    function (this: Record<string, unknown>, key, member: unknown) {
      // A `Buffer` has turned itself into an object by now.
      const given = ArrayBuffer.isView(this[key]) ? this[key] : member;
      const kind = kindOf(given);
      if (kind === "Object" || kind === "Array" || kind === "Null") return check(key, member);
      throw new TypeError(
        `it holds ${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}${key && ` at ${JSON.stringify(key)}`}`,
      );
    },
  );
  if (text === undefined) throw new TypeError(`it is a ${typeof value}`);
  return text;
}

function kindOf(value: unknown): string {
  return typeof value === "object" ? Object.prototype.toString.call(value).slice(8, -1) : "Object";
}

function check(key: string, member: unknown): unknown {
  if ((typeof member === "number" && !Number.isFinite(member)) || member instanceof Map || member instanceof Set) {
    throw new TypeError(`${member} at ${JSON.stringify(key)} cannot be JSON; use null, a string or a plain object`);
  }
  const kind = kindOf(member);
  if (REMEDIES.has(kind)) {
    throw new TypeError(`the ${kind} at ${JSON.stringify(key)} cannot be JSON; ${REMEDIES.get(kind)}`);
  }
  if (typeof member !== "bigint") return member;
  if (native.rawJSON) return native.rawJSON(String(member));
  throw new TypeError(
    `the bigint at ${JSON.stringify(key)} needs JSON.rawJSON, which Node.js has from 21; use a string`,
  );
}

export function decode<T>(text: string): T {
  // A reviver makes parsing several times slower, and a safe integer can have 15 digits.
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    !Number.isSafeInteger(value) && context?.source?.match(/^-?\d+$/) ? BigInt(context.source) : value,
  );
}
