/** Makes each call of a model a step. */

import { gateway, wrapLanguageModel } from "ai";
import type { Attempt } from "../index.ts";
import { completePrompt } from "./prompt.ts";
import type { Call, Download, Model, Part, Reply } from "./provider.ts";
import { recordReply, recordStream, throwWithBody } from "./reply.ts";
import { runStep, type Step, untilAborted } from "./step.ts";
import type { ToolErrors } from "./tool-errors.ts";

export interface ModelStep extends Step {
  download: Download | undefined;
  toolErrors: ToolErrors;
}

interface Wrapped {
  model: Model;
  params: Call;
}

/** Finds a model that is given by its id, as the AI SDK does. */
export function resolveModel(model: Model | string): Model {
  if (typeof model !== "string") return model;
  const { AI_SDK_DEFAULT_PROVIDER: provider = gateway } = globalThis as { AI_SDK_DEFAULT_PROVIDER?: typeof gateway };
  return provider.languageModel(model) as unknown as Model;
}

export function modelInSteps(model: Model, step: ModelStep): Model {
  if (model.specificationVersion === "v2") {
    throw new TypeError(`the provider "${model.provider}" was made for version 5 of \`ai\`; upgrade its package`);
  }
  const middleware = {
    specificationVersion: model.specificationVersion,
    wrapGenerate: (wrapped: Wrapped): Promise<Reply> =>
      callModel(step, wrapped, async (call, attempt) => recordReply(await wrapped.model.doGenerate(call), attempt)),
    wrapStream: async (wrapped: Wrapped): Promise<{ stream: ReadableStream<Part> }> => ({
      stream: await callModel(step, wrapped, async (call, attempt) =>
        recordStream((await wrapped.model.doStream(call)).stream, attempt),
      ).then(streamOf, failedStream),
    }),
  };
  return wrapLanguageModel({ model, middleware } as never) as unknown as Model;
}

/** Gives a model whose every call fails with that error, in a way that `streamText` passes on. */
export function failingModel({ specificationVersion, provider, modelId }: Model, error: unknown): Model {
  const doGenerate = () => Promise.reject(error);
  const doStream = async () => ({ stream: failedStream(error) });
  return { specificationVersion, provider, modelId, supportedUrls: {}, doGenerate, doStream };
}

async function callModel<T>(
  step: ModelStep,
  { model, params }: Wrapped,
  record: (call: Call, attempt: Attempt) => Promise<T>,
): Promise<T> {
  step.toolErrors.throwIfCancelled();
  step.toolErrors.throwIfIn(params.prompt);
  const body = async (attempt: Attempt): Promise<T> => {
    const prompt = await completePrompt(params.prompt, { model, attempt, download: step.download });
    return record({ ...params, prompt, abortSignal: attempt.signal }, attempt).catch(throwWithBody);
  };
  return untilAborted(params.abortSignal, () => runStep(step, body));
}

function streamOf(parts: Part[]): ReadableStream<Part> {
  return new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
}

/**
 * If `doStream` threw, `streamText` would only tell its `onError`, and end as if the earlier text were the answer.
 * It passes the error of a stream on to whoever reads the result.
 */
function failedStream(error: unknown): ReadableStream<Part> {
  return new ReadableStream({ start: (controller) => controller.error(error) });
}
