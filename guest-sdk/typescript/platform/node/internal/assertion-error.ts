import { inspect } from "./inspect/inspect.ts";

export interface Assertion {
  operator: string;
  actual?: unknown;
  expected?: unknown;
  message?: string | undefined;
  /** The message to use if the caller gave none. */
  fallback?: string | undefined;
}

/** By operator: the first line of the message, and the sign between the two values if both are shown. */
const WORDING: Record<string, [heading: string, sign?: string]> = {
  strictEqual: ["Expected values to be strictly equal", "!=="],
  deepStrictEqual: ["Expected values to be strictly deep-equal", "should equal"],
  deepEqual: ["Expected values to be loosely deep-equal", "should loosely deep-equal"],
  notStrictEqual: ['Expected "actual" to be strictly unequal to'],
  notDeepStrictEqual: ['Expected "actual" not to be strictly deep-equal to'],
  notDeepEqual: ['Expected "actual" not to be loosely deep-equal to'],
};

function describe({ operator, actual, expected }: Assertion): string {
  const [left, right] = [actual, expected].map((value) => inspect(value, { depth: 10, sorted: true }));
  const [heading, sign] = WORDING[operator] ?? [];
  if (!heading) return `${left} ${operator} ${right}`;
  if (!sign) return `${heading}: ${left}`;
  return `${heading}:\n\n${sign === "!==" ? `${left} !== ${right}\n` : `${left}\n\n${sign}\n\n${right}`}`;
}

export class AssertionError extends Error {
  readonly generatedMessage: boolean;
  readonly code = "ERR_ASSERTION";
  readonly actual: unknown;
  readonly expected: unknown;
  readonly operator: string;

  constructor(assertion: Assertion) {
    super(assertion.message ?? assertion.fallback ?? describe(assertion));
    this.generatedMessage = assertion.message === undefined;
    this.actual = assertion.actual;
    this.expected = assertion.expected;
    this.operator = assertion.operator;
  }
}
Object.defineProperty(AssertionError.prototype, "name", {
  value: "AssertionError",
  writable: true,
  configurable: true,
});
