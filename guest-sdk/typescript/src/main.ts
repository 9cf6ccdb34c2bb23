/** Loads a project during the build, and runs its handler afterwards. */

import { now, setRun, write } from "stepwell:engine";
import type { Completion } from "stepwell:task/operations@1.0.0";
import { endBuild } from "./building.ts";
import { Context } from "./context.ts";
import { describeWithPlace, fromHandler } from "./errors.ts";
import { enterFrame, ROOT } from "./frame.ts";
import { Handler } from "./handler.ts";
import { decode, encode } from "./json.ts";
import { handleUncaught, resetTime, runUntilIdle, skipToTimer } from "./loop.ts";
import { drive } from "./operations.ts";
import { clearTimers, hasNeededTimer } from "./timers.ts";

/** More timers than this at top level mean one that repeats for ever. */
const MOST_BUILD_TIMERS = 1000;

/** The monotonic clock when the handler started, from which `performance.now()` counts. */
export let startedAt = 0;

/** Runs the project's top-level code. If that fails, this prints the reason, and the engine gets no handler. */
export function load(entry: () => Promise<{ default?: unknown }>): void {
  const handler = evaluate(entry);
  if (typeof handler === "string") write(2, `error: ${handler}\n`);
  else setRun((input) => run(handler, input));
}

/** Returns the handler, or why there is none. */
function evaluate(entry: () => Promise<{ default?: unknown }>): Handler | string {
  let loaded: { default?: unknown } | undefined;
  let thrown: { error: unknown } | undefined;
  const fail = (error: unknown): void => {
    thrown ??= { error };
  };
  handleUncaught(fail);
  entry().then((module) => {
    loaded = module;
  }, fail);
  runUntilIdle();
  let timers = 0;
  while (!thrown && (!loaded || hasNeededTimer()) && ++timers <= MOST_BUILD_TIMERS && skipToTimer()) runUntilIdle();
  clearTimers();
  resetTime();
  enterFrame(ROOT);

  const { refusal, hints } = endBuild();
  if (refusal) return refusal.replace(/^Error: /, "");
  if (thrown) {
    return [
      `top-level code, which runs during the build, threw ${describeWithPlace(thrown.error)}`,
      ...hints.slice(-3),
    ].join("\n");
  }
  if (timers > MOST_BUILD_TIMERS) {
    return "top-level code, which runs during the build, has a timer that repeats for ever; start it in the handler";
  }
  if (!loaded) return "top-level code, which runs during the build, awaits a promise that nothing can settle";
  if (loaded.default instanceof Handler) return loaded.default as Handler;
  return "the entry exports no handler; write `export default handler(async (ctx, input) => ...)`";
}

function run(handler: Handler, input: string): Completion {
  startedAt = now();
  try {
    const output = drive(async () => handler.code(new Context(), decode(input)));
    return { tag: "ok", val: encode("the handler's output", output) };
  } catch (error) {
    return { tag: "err", val: fromHandler(error) };
  }
}
