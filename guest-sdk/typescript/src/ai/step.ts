/** The step that a call of a model or of a tool becomes. */

import { type Attempt, type Context, Failure, type StepOptions } from "../index.ts";
import { Scope } from "../scope.ts";
import { currentLifetime } from "../sides.ts";
import { pack, unpack } from "./values.ts";

export interface Step {
  ctx: Context;
  name: string;
  options: StepOptions | undefined;
}

export async function runStep<T>({ ctx, name, options }: Step, body: (attempt: Attempt) => Promise<T>): Promise<T> {
  const packedBody = async (attempt: Attempt): Promise<unknown> => {
    // In edition 1 a vendor's status decides nothing, and an attempt's signal never fires.
    if (currentLifetime()?.edition === 1) {
      throw new Failure("invalid-option", "@stepwell/sdk/ai needs edition 2; set `edition = 2` in handler.toml");
    }
    return pack(await body(attempt));
  };
  return unpack(await ctx.step(name, packedBody, options)) as T;
}

/** If the signal fires first, this abandons the operations of `code`, as a lost race does, and throws the reason. */
export async function untilAborted<T>(signal: AbortSignal | undefined, code: () => Promise<T>): Promise<T> {
  if (!signal) return code();
  signal.throwIfAborted();
  return Scope.enclose(
    (scope) =>
      new Promise((resolve, reject) => {
        const abort = (): void => {
          scope.abandon();
          reject(signal.reason);
        };
        signal.addEventListener("abort", abort);
        code()
          .then(resolve, reject)
          .finally(() => signal.removeEventListener("abort", abort));
      }),
  );
}
