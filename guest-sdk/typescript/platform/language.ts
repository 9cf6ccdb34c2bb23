/** Replaces the parts of the language that could differ on replay. */

import { random } from "stepwell:engine";
import { installClasses } from "./globals.ts";

// When the collector runs differs on replay, so nothing may show it. The language allows never collecting.
installClasses({
  WeakRef: class {
    readonly #target: unknown;
    constructor(target: unknown) {
      this.#target = target;
    }
    deref(): unknown {
      return this.#target;
    }
  },
  FinalizationRegistry: class {
    register(): void {}
    unregister(): boolean {
      return false;
    }
  },
});

// The engine's generator lives in guest memory, where a body's draws would shift those of handler code.
Math.random = random;
