/** Completes a prompt in the body of the model's step, with what handler code cannot read: blobs and URLs. */

import { generateText } from "ai";
import type { Attempt } from "../index.ts";
import type { Call, Download, Message, Model, Part } from "./provider.ts";
import { readSaved, savedOf } from "./saved.ts";

interface Reader {
  model: Model;
  attempt: Attempt;
  download: Download | undefined;
}

/** Stands in for the AI SDK's downloads in handler code, and leaves each URL in the prompt. */
export const postponeDownloads: Download = async (files) => files.map(() => null);

export async function completePrompt(prompt: Message[], reader: Reader): Promise<Message[]> {
  const whole: Message[] = [];
  for (const message of prompt) {
    const saved = savedOf(message);
    if (saved) whole.push(...(await convert(await readSaved(saved, reader.attempt), reader)));
    else if (message.role !== "assistant" && hasUrl(message.content)) whole.push(...(await convert([message], reader)));
    else whole.push(message);
  }
  return whole;
}

function hasUrl(content: string | Part[]): boolean {
  if (typeof content === "string") return false;
  return content.some(({ type, data, output }) => {
    if (type === "file") return data instanceof URL || (data as Part).type === "url";
    if (type === "tool-result") return (output as Part).type === "content" && hasUrl((output as Part).value as Part[]);
    return type === "file-url" || type === "image-url";
  });
}

/**
 * Turns messages into a provider's prompt, and downloads the files that the model cannot fetch itself. The AI SDK
 * exports no function for that, so this starts a call of a model that only notes its prompt.
 */
async function convert(messages: unknown[], { model, attempt, download }: Reader): Promise<Message[]> {
  let converted: Message[] | undefined;
  const { specificationVersion, provider, modelId, supportedUrls } = model;
  const doGenerate = async ({ prompt }: Call): Promise<never> => {
    converted = prompt;
    throw new Error("the prompt is converted");
  };
  try {
    await generateText({
      model: { specificationVersion, provider, modelId, supportedUrls, doGenerate },
      messages,
      maxRetries: 0,
      abortSignal: attempt.signal,
      experimental_download: download,
      experimental_telemetry: { isEnabled: false },
    } as never);
  } catch (error) {
    if (!converted) throw error;
  }
  return converted as Message[];
}
