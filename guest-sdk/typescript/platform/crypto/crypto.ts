import { checkInternal, INTERNAL } from "./crypto-key.ts";
import { getRandomValues, randomUUID } from "./random.ts";
import { SubtleCrypto } from "./subtle.ts";

const subtle = new SubtleCrypto(INTERNAL);

export class Crypto {
  constructor(token: typeof INTERNAL) {
    checkInternal(token);
  }

  get subtle(): SubtleCrypto {
    return subtle;
  }

  getRandomValues<T extends ArrayBufferView>(array: T): T {
    return getRandomValues(array);
  }

  randomUUID(): string {
    return randomUUID();
  }
}

export const crypto = new Crypto(INTERNAL);
