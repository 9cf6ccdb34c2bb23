/** Errors with the codes that Node.js gives them, since packages tell errors apart by `code`. */

export type Coded<E extends Error = Error> = E & { code: string };

export function coded<E extends Error>(error: E, code: string): Coded<E> {
  return Object.assign(error, { code });
}

function describe(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "function") return `function ${value.name}`;
  if (typeof value === "object") return `an instance of ${value.constructor?.name ?? "Object"}`;
  return `type ${typeof value} (${typeof value === "string" ? `'${value.slice(0, 25)}'` : String(value)})`;
}

export function invalidType(name: string, expected: string, value: unknown): Coded<TypeError> {
  const message = `The "${name}" argument must be ${expected}. Received ${describe(value)}`;
  return coded(new TypeError(message), "ERR_INVALID_ARG_TYPE");
}

export function invalidValue(name: string, expected: string, value: unknown): Coded<TypeError> {
  const message = `The "${name}" argument must be ${expected}. Received ${describe(value)}`;
  return coded(new TypeError(message), "ERR_INVALID_ARG_VALUE");
}

export function outOfRange(name: string, range: string, value: unknown): Coded<RangeError> {
  const message = `The value of "${name}" is out of range. It must be ${range}. Received ${value}`;
  return coded(new RangeError(message), "ERR_OUT_OF_RANGE");
}

export function abortError(signal: AbortSignal): Coded {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw invalidType(name, "of type function", value);
}

export function checkString(name: string, value: unknown): asserts value is string {
  if (typeof value !== "string") throw invalidType(name, "of type string", value);
}

export function checkBytes(name: string, value: unknown): asserts value is Uint8Array {
  if (!(value instanceof Uint8Array)) throw invalidType(name, "an instance of Buffer or Uint8Array", value);
}

export function checkInteger(name: string, value: unknown, least: number, most: number): asserts value is number {
  if (typeof value !== "number") throw invalidType(name, "of type number", value);
  if (!Number.isInteger(value)) throw outOfRange(name, "an integer", value);
  if (value < least || value > most) throw outOfRange(name, `>= ${least} and <= ${most}`, value);
}
