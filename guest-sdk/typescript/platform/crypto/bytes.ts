/** Bytes, as the cryptography and the compression take and give them. */

import { type Bytes, concat, viewOf as newViewOf } from "../web/bytes.ts";

export { type Bytes, concat };

export const NO_BYTES: Bytes = new Uint8Array(0);

/** The same memory, or `undefined` if `value` is neither a buffer nor a view of one. */
export function viewOf(value: unknown): Uint8Array | undefined {
  return value instanceof Uint8Array ? value : newViewOf(value);
}

export function toBase64Url(bytes: Uint8Array): string {
  return bytes.toBase64({ alphabet: "base64url", omitPadding: true });
}

/** Like Node.js, this also takes padding and the plain alphabet, which some providers publish their keys in. */
export function fromBase64Url(text: string): Bytes {
  return Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/").replaceAll("=", ""));
}
