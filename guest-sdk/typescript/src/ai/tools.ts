/** Makes each call of a tool a step, or runs it as handler code. */

import { type Attempt, Failure } from "../index.ts";
import { runStep, type Step, untilAborted } from "./step.ts";
import type { ToolCall, ToolErrors } from "./tool-errors.ts";

type Execute = (input: unknown, call: ToolCall) => unknown;

export interface Tool {
  execute?: Execute | undefined;
}

// A property, so that it outlasts a wrapper that copies the options.
const ATTEMPT = Symbol("attempt");

/** Gives the attempt of a tool's step, with its idempotency key, from the second argument of the tool's `execute`. */
export function attemptOf(options: { toolCallId: string }): Attempt {
  const { [ATTEMPT]: attempt } = options as { [ATTEMPT]?: Attempt };
  if (!attempt) throw new TypeError("only a tool that `durable` runs as a step has an attempt");
  return attempt;
}

/** Without a step, the tool runs as handler code. One with no `execute` is the provider's to run, or the caller's. */
export function wrapTool(tool: Tool, step: Step | undefined, errors: ToolErrors): Tool {
  if (!tool.execute) return tool;
  const own = tool.execute.bind(tool);
  const execute: Execute = step ? inStep(own, step) : (input, call) => lastOf(own(input, call));
  return {
    ...tool,
    async execute(input, call) {
      try {
        errors.throwIfCancelled();
        const abortSignal = errors.signalFor(call);
        return await untilAborted(abortSignal, async () => execute(input, { ...call, abortSignal }));
      } catch (error) {
        throw errors.note(call, error);
      }
    },
  };
}

function inStep(execute: Execute, step: Step): Execute {
  return (input, call) =>
    runStep(step, async (attempt) => {
      const options = { ...call, abortSignal: attempt.signal, [ATTEMPT]: attempt };
      try {
        return await lastOf(execute(input, options));
      } catch (error) {
        if (!(error instanceof Failure && error.code === "in-body")) throw error;
        const remedy = `to let the tool do that, give \`durable\` the option { tools: { ${step.name}: "handler-code" } }`;
        throw new Failure(error.code, `${error.message}; ${remedy}`);
      }
    });
}

/** A tool may be a generator, whose last value is its result. */
async function lastOf(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) last = value;
  return last;
}
