/** Wraps the settings of a call or of an agent, and each model and tool that they lead to. */

import type { LanguageModel, ToolSet } from "ai";
import type { Context, StepOptions } from "../index.ts";
import { failingModel, modelInSteps, resolveModel } from "./model.ts";
import { postponeDownloads } from "./prompt.ts";
import type { Download, Model } from "./provider.ts";
import type { SettingsFor } from "./settings.ts";
import { ToolErrors } from "./tool-errors.ts";
import { type Tool, wrapTool } from "./tools.ts";

export interface DurableOptions<ToolName extends PropertyKey = string> {
  /** The options of each step that calls the model, and its name, which by default is `model`. */
  model?: (StepOptions & { name?: string | undefined }) | undefined;
  /** The options of a tool's step. With "handler-code" the tool is no step, so it may begin operations of its own. */
  tools?: { [Name in ToolName]?: StepOptions | "handler-code" | undefined } | undefined;
}

type Prepare<Prepared> = (given: object) => Prepared | undefined | PromiseLike<Prepared | undefined>;
type PrepareStep = Prepare<{ model?: Model | string | undefined }>;

/** The settings that the adapter reads or replaces. */
interface Known {
  model: Model | string;
  tools?: Record<string, Tool> | undefined;
  maxRetries?: number | undefined;
  experimental_download?: Download | undefined;
  prepareStep?: PrepareStep | undefined;
  experimental_prepareStep?: PrepareStep | undefined;
  prepareCall?: Prepare<Known> | undefined;
}

const ONLY_STEPS_RETRY = "only the step retries, so give `durable` the option { model: { attempts } }";

/** Each with its remedy. */
const REFUSED_SETTINGS = {
  maxRetries: ONLY_STEPS_RETRY,
  streamRetries: ONLY_STEPS_RETRY,
  timeout: "give `durable` a step's `timeout` in its option `model` or `tools`",
  experimental_transform: "the step emits the text before a transform sees it, so use a middleware of the model",
  experimental_toolCallers: "let the model call the tools itself",
};

/**
 * Takes the settings of `generateText`, `streamText` or `new ToolLoopAgent`, and gives settings in which each call of
 * the model and of a tool is a step. Use the result in handler code.
 */
export function durable<
  Settings extends { model: LanguageModel },
  Tools extends ToolSet = Record<never, never>,
  CallOptions = never,
>(
  ctx: Context,
  settings: Settings & SettingsFor<Tools, CallOptions>,
  options: NoInfer<DurableOptions<Settings extends { prepareCall: unknown } ? string : keyof Tools>> = {},
): NoInfer<Settings> {
  const known = settings as unknown as Known;
  refuseUnknownOptions(options, known);
  return wrapSettings(ctx, known, options) as unknown as Settings;
}

function wrapSettings(ctx: Context, settings: Known, options: DurableOptions): Known {
  for (const [name, remedy] of Object.entries(REFUSED_SETTINGS)) {
    if (!settings[name as keyof Known]) continue;
    throw new TypeError(`\`durable\` does not take the setting \`${name}\`: ${remedy}`);
  }
  const { tools, prepareCall, experimental_download: download } = settings;
  const prepareStep = settings.prepareStep ?? settings.experimental_prepareStep;
  const { name = "model", ...stepOptions } = options.model ?? {};
  const toolErrors = new ToolErrors();
  const modelStep = { ctx, name, options: stepOptions, download, toolErrors };
  const model = resolveModel(settings.model);

  const wrapped: Known = {
    ...settings,
    model: modelInSteps(model, modelStep),
    maxRetries: 0,
    experimental_download: postponeDownloads,
  };
  if (tools) {
    const entries = Object.entries(tools).map(([name, tool]) => {
      const given = options.tools && Object.hasOwn(options.tools, name) ? options.tools[name] : undefined;
      return [name, wrapTool(tool, given === "handler-code" ? undefined : { ctx, name, options: given }, toolErrors)];
    });
    wrapped.tools = Object.fromEntries(entries);
  }
  // These two get the caller's own model and tools, so that what they return is wrapped exactly once.
  if (prepareStep) {
    wrapped.prepareStep = async (given) => {
      try {
        const prepared = await prepareStep({ ...given, model });
        return prepared?.model
          ? { ...prepared, model: modelInSteps(resolveModel(prepared.model), modelStep) }
          : prepared;
      } catch (error) {
        return { model: failingModel(model, error) };
      }
    };
  }
  if (prepareCall) {
    wrapped.prepareCall = async (given) => {
      const own = { ...given, model, tools, prepareStep, experimental_download: download };
      return wrapSettings(ctx, (await prepareCall(own)) ?? own, options);
    };
  }
  return wrapped;
}

/** The build does not check types, and a misspelt name would leave a tool with options that were not meant for it. */
function refuseUnknownOptions({ model: _, tools = {}, ...others }: DurableOptions, settings: Known): void {
  const [other] = Object.keys(others);
  if (other) throw new TypeError(`\`durable\` has the options \`model\` and \`tools\`, but no option \`${other}\``);
  for (const [name, given] of Object.entries(tools)) {
    if (typeof given !== "object" && given !== undefined && given !== "handler-code") {
      throw new TypeError(`the option for the tool "${name}" is a step's options or "handler-code", not ${given}`);
    }
    // An agent's `prepareCall` may bring tools of its own.
    if (!settings.prepareCall && !settings.tools?.[name]) {
      throw new TypeError(`\`durable\` has options for the tool "${name}", but the settings have no such tool`);
    }
  }
}
