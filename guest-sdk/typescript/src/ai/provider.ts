/**
 * The parts of the AI SDK's interface for providers that the adapter reads. A project checks this source against its
 * own version of `ai`, and the two versions give these types different names.
 */

export type Download = (
  files: { url: URL; isUrlSupportedByModel: boolean }[],
) => PromiseLike<({ data: Uint8Array; mediaType: string | undefined } | null)[]>;

/** A message as a provider gets it. */
export interface Message {
  role: string;
  content: string | Part[];
  providerOptions?: Record<string, unknown> | undefined;
}

/** A part of a message, of a reply or of a stream. */
export interface Part {
  type: string;
  [key: string]: unknown;
}

export interface Call {
  prompt: Message[];
  abortSignal?: AbortSignal | undefined;
}

export interface Ending {
  finishReason: { unified: string; raw?: string | undefined };
  usage: { inputTokens?: { total?: number | undefined }; outputTokens?: { total?: number | undefined } };
}

export interface Reply extends Ending {
  content: Part[];
  request?: unknown;
  response?: { id?: string | undefined; timestamp?: Date | undefined; modelId?: string | undefined };
}

export interface Model {
  specificationVersion: string;
  provider: string;
  modelId: string;
  supportedUrls: unknown;
  doGenerate(call: Call): PromiseLike<Reply>;
  doStream(call: Call): PromiseLike<{ stream: ReadableStream<Part> }>;
}
