import fixtures from "./fixtures.json" with { type: "json" };

export { fixtures };
export const utf8 = (text) => new TextEncoder().encode(text);
export const text = (bytes) => new TextDecoder().decode(bytes);
export const hex = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
export const unbase64 = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
/** The same bytes every time. */
export const pattern = (length) => Uint8Array.from({ length }, (_, index) => index * 7 + 3);
/** What the fixtures' signatures and ciphertexts are of. */
export const message = utf8("message");

/** Runs `work` on each item in turn, and gives the results by item. */
export async function each(items, work) {
  const results = {};
  for (const item of items) results[item] = await work(item);
  return results;
}

/** Runs each attempt, and gives what `describe` makes of its error. */
export function failures(attempts, describe = (error) => error.name) {
  return each(Object.keys(attempts), async (name) => {
    try {
      await attempts[name]();
      return "no error";
    } catch (error) {
      return describe(error);
    }
  });
}

export const codes = (attempts) => failures(attempts, (error) => `${error.name} ${error.code}`);
export const messages = (attempts) => failures(attempts, (error) => error.message);

/** A copy in which one bit differs. */
export function damaged(bytes, index = -1) {
  const copy = new Uint8Array(new Uint8Array(bytes));
  copy[(index + copy.length) % copy.length] ^= 1;
  return copy;
}

export function sorted(object) {
  return Object.fromEntries(Object.entries(object).sort(([left], [right]) => (left < right ? -1 : 1)));
}

export function describeKey({ type, extractable, algorithm, usages }) {
  const exponent = algorithm.publicExponent && { publicExponent: hex(algorithm.publicExponent) };
  return { type, extractable, algorithm: sorted({ ...algorithm, ...exponent }), usages: usages.toSorted() };
}
