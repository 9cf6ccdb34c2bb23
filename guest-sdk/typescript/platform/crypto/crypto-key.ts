import type { Key } from "stepwell:engine/crypto";
import { INSPECT, type Inspect } from "../globals.ts";
import { CLONE } from "../web/clone.ts";
import type { Bytes } from "./bytes.ts";

export type Usage = "encrypt" | "decrypt" | "sign" | "verify" | "deriveKey" | "deriveBits" | "wrapKey" | "unwrapKey";

export interface KeyAlgorithm {
  name: string;
  hash?: { name: string };
  length?: number;
  namedCurve?: string;
  modulusLength?: number;
  publicExponent?: Bytes;
}

export interface SecretMaterial {
  type: "secret";
  algorithm: KeyAlgorithm;
  bytes: Bytes;
}

export interface AsymmetricMaterial {
  type: "public" | "private";
  algorithm: KeyAlgorithm;
  key: Key;
}

export type Material = SecretMaterial | AsymmetricMaterial;
export type KeyState = Material & { extractable: boolean; usages: Usage[] };

/** Only the platform has this, so only it can construct the classes that the standard gives no constructor. */
export const INTERNAL = Symbol("internal");

export function checkInternal(token: unknown): void {
  if (token !== INTERNAL)
    throw Object.assign(new TypeError("Illegal constructor"), { code: "ERR_ILLEGAL_CONSTRUCTOR" });
}

/** Returns `undefined` if `value` is no `CryptoKey`. */
export let stateOf: (value: unknown) => KeyState | undefined;

export class CryptoKey {
  readonly #state: KeyState;
  // These are copies, so that changing them cannot change what the key may do.
  #algorithm: KeyAlgorithm | undefined;
  #usages: Usage[] | undefined;

  static {
    stateOf = (value) => (typeof value === "object" && value !== null && #state in value ? value.#state : undefined);
  }

  constructor(token: typeof INTERNAL, state: KeyState) {
    checkInternal(token);
    this.#state = state;
  }

  get type(): KeyState["type"] {
    return this.#state.type;
  }

  get extractable(): boolean {
    return this.#state.extractable;
  }

  get algorithm(): KeyAlgorithm {
    const { algorithm } = this.#state;
    const { hash, publicExponent } = algorithm;
    this.#algorithm ??= {
      ...algorithm,
      ...(hash && { hash: { ...hash } }),
      ...(publicExponent && { publicExponent: publicExponent.slice() }),
    };
    return this.#algorithm;
  }

  get usages(): Usage[] {
    this.#usages ??= [...this.#state.usages];
    return this.#usages;
  }

  [CLONE](): CryptoKey {
    return new CryptoKey(INTERNAL, this.#state);
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const { type, extractable, algorithm, usages } = this;
    return `CryptoKey ${inspect({ type, extractable, algorithm, usages }, options)}`;
  }
}
