import { type Assertion, AssertionError } from "./internal/assertion-error.ts";
import { isDeepEqual, isDeepStrictEqual, looselyEqual } from "./internal/deep-equal.ts";
import { checkFunction, coded, invalidType } from "./internal/errors.ts";
import { inspect } from "./internal/inspect/inspect.ts";

type Message = string | Error | undefined;
type Thrown = { error: unknown } | undefined;

export { AssertionError };

function raise(message: Message, assertion: Assertion): never {
  throw message instanceof Error ? message : new AssertionError({ ...assertion, message: message ?? undefined });
}

export function ok(actual: unknown, message?: Message): void {
  if (!actual) raise(message, { operator: "==", actual, expected: true });
}

export function fail(message?: Message): never {
  raise(message, { operator: "fail", fallback: "Failed" });
}

function comparing(operator: string, test: (actual: unknown, expected: unknown) => boolean, wanted: boolean) {
  return (...values: [actual: unknown, expected: unknown, message?: Message]): void => {
    if (values.length < 2) {
      throw coded(new TypeError('The "actual" and "expected" arguments must be specified'), "ERR_MISSING_ARGS");
    }
    const [actual, expected, message] = values;
    if (test(actual, expected) !== wanted) raise(message, { operator, actual, expected });
  };
}

export const equal = comparing("==", looselyEqual, true);
export const notEqual = comparing("!=", looselyEqual, false);
export const strictEqual = comparing("strictEqual", Object.is, true);
export const notStrictEqual = comparing("notStrictEqual", Object.is, false);
export const deepEqual = comparing("deepEqual", isDeepEqual, true);
export const notDeepEqual = comparing("notDeepEqual", isDeepEqual, false);
export const deepStrictEqual = comparing("deepStrictEqual", isDeepStrictEqual, true);
export const notDeepStrictEqual = comparing("notDeepStrictEqual", isDeepStrictEqual, false);

function matching(operator: string, wanted: boolean, complaint: string) {
  return (actual: unknown, expected: RegExp, message?: Message): void => {
    if (!(expected instanceof RegExp)) throw invalidType("regexp", "an instance of RegExp", expected);
    if (typeof actual === "string" && expected.test(actual) === wanted) return;
    const fallback = `The input ${complaint} the regular expression ${expected}. Input:\n\n${inspect(actual)}\n`;
    raise(message, { operator, actual, expected, fallback });
  };
}

export const match = matching("match", true, "did not match");
export const doesNotMatch = matching("doesNotMatch", false, "was expected to not match");

export function ifError(actual: unknown): void {
  if (actual === null || actual === undefined) return;
  const fallback = `ifError got unwanted exception: ${actual instanceof Error ? actual.message : inspect(actual)}`;
  raise(undefined, { operator: "ifError", actual, expected: null, fallback });
}

/** `expected` is a pattern, a class, a function that returns `true`, or an object of properties. */
function isExpected(error: unknown, expected: unknown): boolean {
  if (expected === undefined || expected === null) return true;
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype && error instanceof expected) return true;
    const isErrorClass = expected === Error || expected.prototype instanceof Error;
    return !isErrorClass && expected.call({}, error) === true;
  }
  if (typeof expected !== "object") throw invalidType("error", "a function, an Error, a RegExp or an object", expected);
  if (typeof error !== "object" || error === null) return false;
  return [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])].every((key) => {
    const [found, wanted] = [Reflect.get(error, key), Reflect.get(expected, key)];
    if (wanted instanceof RegExp && typeof found === "string") return wanted.test(found);
    return key in error && isDeepStrictEqual(found, wanted);
  });
}

function expectThrown(operator: string, noun: string, thrown: Thrown, expected: unknown, message: Message): void {
  if (typeof expected === "string") [expected, message] = [undefined, expected];
  if (!thrown) {
    const name = (expected as Error | undefined)?.name;
    const text = `Missing expected ${noun}${name ? ` (${name})` : ""}${message ? `: ${message}` : "."}`;
    raise(message instanceof Error ? message : text, { operator, expected });
  }
  if (isExpected(thrown.error, expected)) return;
  const fallback = `The ${noun} does not match ${inspect(expected)}. Received:\n\n${inspect(thrown.error)}`;
  raise(message, { operator, actual: thrown.error, expected, fallback });
}

function expectNone(operator: string, noun: string, thrown: Thrown, expected: unknown, message: Message): void {
  if (!thrown) return;
  if (typeof expected === "string") [expected, message] = [undefined, expected];
  const actual = thrown.error;
  if (!isExpected(actual, expected)) throw actual;
  const text = `Got unwanted ${noun}${message ? `: ${message}` : "."}\nActual message: "${(actual as Error)?.message}"`;
  raise(message instanceof Error ? message : text, { operator, actual, expected });
}

function attempt(work: () => unknown): Thrown {
  checkFunction("fn", work);
  try {
    work();
    return undefined;
  } catch (error) {
    return { error };
  }
}

async function settle(work: unknown): Promise<Thrown> {
  const promise = typeof work === "function" ? work() : work;
  if (typeof promise?.then !== "function") throw invalidType("promiseFn", "a promise, or return one", promise);
  return promise.then(
    () => undefined,
    (error: unknown) => ({ error }),
  );
}

export function throws(work: () => unknown, expected?: unknown, message?: Message): void {
  expectThrown("throws", "exception", attempt(work), expected, message);
}

export function doesNotThrow(work: () => unknown, expected?: unknown, message?: Message): void {
  expectNone("doesNotThrow", "exception", attempt(work), expected, message);
}

export async function rejects(work: unknown, expected?: unknown, message?: Message): Promise<void> {
  expectThrown("rejects", "rejection", await settle(work), expected, message);
}

export async function doesNotReject(work: unknown, expected?: unknown, message?: Message): Promise<void> {
  expectNone("doesNotReject", "rejection", await settle(work), expected, message);
}

const shared = {
  ...{ AssertionError, ok, fail, ifError, match, doesNotMatch, throws, doesNotThrow, rejects, doesNotReject },
  ...{ strictEqual, notStrictEqual, deepStrictEqual, notDeepStrictEqual },
};

export const strict = Object.assign(ok.bind(undefined), shared, {
  equal: strictEqual,
  notEqual: notStrictEqual,
  deepEqual: deepStrictEqual,
  notDeepEqual: notDeepStrictEqual,
});
Object.assign(strict, { strict });

export default Object.assign(ok, shared, { equal, notEqual, deepEqual, notDeepEqual, strict });
