/** The component's export. The builder loads this ahead of the project, so that every package sees its globals. */

import { Context } from "./context.ts";
import { describe, fromHandler } from "./errors.ts";
import { installFetch } from "./fetch.ts";
import { Handler } from "./handler.ts";
import { decode, encode } from "./json.ts";
import { drive } from "./operations.ts";
import { originalStack } from "./stack.ts";
import { installTimers } from "./timers.ts";

let hasStarted = false;

installTimers();
installFetch();
// When the collector runs differs on replay, so nothing may show it. The language allows never collecting.
Object.assign(globalThis, {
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
const buildRandom = Math.random;
const words = new Uint32Array(2);
Math.random = () => {
  if (!hasStarted) return buildRandom();
  const [high = 0, low = 0] = crypto.getRandomValues(words);
  return ((high >>> 5) * 2 ** 26 + (low >>> 6)) / 2 ** 53;
};

/** Runs while the component is built. What it prints is for the builder. */
export async function load(entry: () => Promise<{ default?: unknown }>): Promise<(input: string) => Promise<string>> {
  const refuse = (reason: string): never => {
    console.error(`stepwell-refusal:${JSON.stringify(reason)}`);
    throw new Error("the handler cannot be loaded");
  };
  const { default: handler } = await entry().catch((error) =>
    refuse(
      `top-level code, which runs during the build, threw ${describe(error)}\n${originalStack(error?.stack) ?? ""}`,
    ),
  );
  if (!(handler instanceof Handler)) {
    return refuse("the entry exports no handler; write `export default handler(async (ctx, input) => ...)`");
  }
  return async (input) => {
    hasStarted = true;
    try {
      return encode("the handler's output", await drive(async () => handler.code(new Context(), decode(input))));
    } catch (error) {
      throw fromHandler(error);
    }
  };
}
