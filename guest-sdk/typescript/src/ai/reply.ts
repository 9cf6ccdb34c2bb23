/** Reads a model's reply in the body of its step, and makes the record that the journal keeps of it. */

import { APICallError } from "ai";
import { type Attempt, ensureOk, Failure } from "../index.ts";
import type { Ending, Part, Reply } from "./provider.ts";

/** A chunk may have 64 KiB of JSON, in which one character takes up to six bytes. */
const CHUNK = /.{1,8192}/gsu;
const SURELY_ONE_CHUNK = 8192;
const EXCERPT_LENGTH = 1024;

/** The kinds of error that OpenAI's and Anthropic's APIs name in a stream, where there is no status to send. */
const STATUS_OF_KIND: Record<string, number> = {
  invalid_request_error: 400,
  context_length_exceeded: 400,
  authentication_error: 401,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  rate_limit_exceeded: 429,
  api_error: 500,
  server_error: 500,
  overloaded_error: 529,
};

/** Leaves out the request, which holds the prompt, and the reply's raw body, which repeats its content. */
export async function recordReply({ request: _, response, ...reply }: Reply, attempt: Attempt): Promise<Reply> {
  reportUsage(reply, attempt);
  if (reply.finishReason.unified === "error") throw unfinished(reply);
  const content = await Promise.all(reply.content.map(withOwnData));
  return {
    ...reply,
    content,
    response: { id: response?.id, timestamp: response?.timestamp, modelId: response?.modelId },
  };
}

/** Emits the text as it arrives. In the record, the deltas of each block are joined into one. */
export async function recordStream(stream: ReadableStream<Part>, attempt: Attempt): Promise<Part[]> {
  const parts: Part[] = [];
  const joined = new Map<string, Part>();
  let ending: Ending | undefined;
  for await (const part of stream as unknown as AsyncIterable<Part>) {
    switch (part.type) {
      case "error":
        throw withStatus(part.error);
      case "text-delta":
      case "reasoning-delta": {
        if (part.type === "text-delta") emit(part.delta as string, attempt);
        const block = `${part.type} ${part.id}`;
        const first = joined.get(block);
        if (first) {
          first.delta += part.delta as string;
          first.providerMetadata = part.providerMetadata ?? first.providerMetadata;
        } else {
          const copy = { ...part };
          joined.set(block, copy);
          parts.push(copy);
        }
        break;
      }
      case "text-end":
      case "reasoning-end":
        // A provider may use the block's id again.
        joined.delete(`${part.type.replace("-end", "-delta")} ${part.id}`);
        parts.push(part);
        break;
      case "finish":
        ending = part as Part & Ending;
        reportUsage(ending, attempt);
        parts.push(part);
        break;
      // The part `tool-call` has the whole input.
      case "tool-input-delta":
      case "ping":
        break;
      default:
        parts.push(await withOwnData(part));
    }
  }
  if (!ending || isUnfinished(ending)) throw unfinished(ending);
  return parts;
}

function emit(text: string, attempt: Attempt): void {
  if (text === "") return;
  for (const chunk of text.length <= SURELY_ONE_CHUNK ? [text] : (text.match(CHUNK) ?? [])) attempt.emit(chunk);
}

function reportUsage({ usage: { inputTokens, outputTokens } }: Ending, attempt: Attempt): void {
  if (inputTokens?.total) attempt.reportUsage("input_tokens", inputTokens.total);
  if (outputTokens?.total) attempt.reportUsage("output_tokens", outputTokens.total);
}

/** When a stream just stops, a provider still ends it with a `finish`, but has no reason of the vendor's to give. */
function isUnfinished({ finishReason: { unified, raw } }: Ending): boolean {
  return unified === "error" || unified === "interrupted" || (unified === "other" && !raw);
}

function unfinished(ending: Ending | undefined): Failure {
  const reason = ending?.finishReason.raw;
  const message = `the model's reply ended before it was complete${reason ? `, with the reason "${reason}"` : ""}`;
  return new Failure("invalid-reply", message, { retryable: true });
}

/** A provider that does not know the form of an error's body, such as a proxy's, gives only the status as its message. */
export function throwWithBody(error: unknown): never {
  if (APICallError.isInstance(error) && error.data === undefined) {
    const excerpt = error.responseBody?.slice(0, EXCERPT_LENGTH) ?? "";
    if (!error.message.includes(excerpt)) error.message += `: ${excerpt}`;
  }
  throw error;
}

/** Some providers pass on the vendor's JSON as it came. With a status, the step treats it as any vendor's error. */
function withStatus(error: unknown): unknown {
  if (typeof error !== "object" || error === null || error instanceof Error) return error;
  const outer = error as Record<string, unknown>;
  const { message, code, type, statusCode, isRetryable } = (outer.error ?? outer) as Record<string, unknown>;
  if (typeof message !== "string") return error;
  const inCode = /^[45]\d\d$/.test(String(code)) ? Number(code) : undefined;
  const status = statusCode ?? inCode ?? STATUS_OF_KIND[String(code)] ?? STATUS_OF_KIND[String(type)];
  return Object.assign(new Error(message), { status, isRetryable, code: inCode ? type : (code ?? type) });
}

/** A model may give the URL of a file that it has made. The AI SDK would fetch that in handler code, which cannot. */
async function withOwnData(part: Part): Promise<Part> {
  const url = part.type.endsWith("file") && (part.data as { url?: URL }).url;
  if (!url) return part;
  const data = new Uint8Array(await (await ensureOk(fetch(url))).arrayBuffer());
  return { ...part, data: { type: "data", data } };
}
