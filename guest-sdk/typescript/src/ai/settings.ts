/**
 * The type of the settings that `durable` takes. TypeScript does not carry `generateText`'s own types through a call
 * that is its argument, so without these a callback's parameters would have none.
 */

import type {
  FlexibleSchema,
  PrepareStepFunction,
  PrepareStepResult,
  streamText,
  ToolLoopAgentSettings,
  ToolSet,
} from "ai";

// biome-ignore lint/suspicious/noExplicitAny: only `any` admits an interface, and the other settings are the AI SDK's to check.
type Others = Record<string, any>;

export type SettingsFor<Tools extends ToolSet, CallOptions> = Others &
  Common<NoInfer<Tools>> & {
    tools?: Tools | undefined;
    callOptionsSchema?: FlexibleSchema<CallOptions> | undefined;
    prepareStep?: PrepareStep<NoInfer<Tools>> | undefined;
    prepareCall?: ToolLoopAgentSettings<NoInfer<CallOptions>, NoInfer<Tools>>["prepareCall"];
  };

type OfStreamText<Tools extends ToolSet> = Parameters<typeof streamText<Tools>>[0];
type Particular = "model" | "tools" | "output" | "prepareStep" | "toolsContext" | "runtimeContext";
type Common<Tools extends ToolSet> = {
  [Key in Exclude<keyof OfStreamText<ToolSet>, Particular>]?: OfStreamText<Tools>[Key];
};

type PrepareStep<Tools extends ToolSet> = (
  ...given: Parameters<PrepareStepFunction<Tools>>
) => Prepared<Tools> | PromiseLike<Prepared<Tools>>;

/** The type of a model lists hundreds of ids, which is more than TypeScript can intersect with the caller's own. */
type Prepared<Tools extends ToolSet> =
  (Omit<NonNullable<PrepareStepResult<Tools>>, "model"> & { model?: unknown }) | undefined;
