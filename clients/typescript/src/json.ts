/** JSON in which an integer past 2^53 is a `bigint`, as in a handler. That takes a runtime with `JSON.rawJSON`. */

const native = JSON as unknown as { rawJSON(text: string): unknown };

export function encode(value: unknown): string {
  return JSON.stringify(value, (key, member: unknown) => {
    if ((typeof member === "number" && !Number.isFinite(member)) || member instanceof Map || member instanceof Set) {
      throw new TypeError(`${member} at ${JSON.stringify(key)} cannot be JSON; use null, a string or a plain object`);
    }
    return typeof member === "bigint" ? native.rawJSON(String(member)) : member;
  });
}

export function decode<T>(text: string): T {
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    !Number.isSafeInteger(value) && context?.source?.match(/^-?\d+$/) ? BigInt(context.source) : value,
  );
}
