/** How a conversation's messages are stored, and the placeholder that stands for them in handler code. */

import type { ModelMessage } from "ai";
import type { Attempt, BlobHandle } from "../index.ts";
import { decode, encode } from "../json.ts";
import type { Message } from "./provider.ts";
import { pack, unpack } from "./values.ts";

/** The messages of one save. */
export interface SavedPart {
  blob: BlobHandle;
  /** How many of them are a user's, and so begin a turn. */
  turns: number;
}

/** The last `turns` turns of these parts, or without that number all of their messages. */
export interface SavedMessages {
  parts: SavedPart[];
  turns: number | undefined;
}

/** A run may have only 256 open requests, and a blob that is being read counts as one. */
const BLOBS_AT_ONCE = 16;

export function writeSaved(messages: ModelMessage[], attempt: Attempt): Promise<BlobHandle> {
  return attempt.putBlob(encode("the conversation", pack(messages)), { type: "application/json" });
}

export async function readSaved({ parts, turns }: SavedMessages, attempt: Attempt): Promise<ModelMessage[]> {
  const read = async ({ blob }: SavedPart) => unpack(decode(await (await attempt.getBlob(blob)).text()));
  const lists: unknown[] = [];
  for (let start = 0; start < parts.length; start += BLOBS_AT_ONCE) {
    lists.push(...(await Promise.all(parts.slice(start, start + BLOBS_AT_ONCE).map(read))));
  }
  const messages = lists.flat() as ModelMessage[];
  return turns === undefined ? messages : lastTurns(messages, turns);
}

export function countTurns(messages: ModelMessage[]): number {
  return messages.filter(({ role }) => role === "user").length;
}

export function lastTurns(messages: ModelMessage[], turns: number): ModelMessage[] {
  let start = messages.length;
  for (let found = 0; found < turns && start > 0; ) if (messages[--start]?.role === "user") found++;
  return messages.slice(start);
}

/** Without `durable`, the AI SDK fails to download this file, so no model answers as if nothing had been said. */
export function placeholderFor(saved: SavedMessages): ModelMessage {
  const data = new URL("stepwell:saved-messages-need-durable");
  return {
    role: "user",
    content: [{ type: "file", mediaType: "application/x-stepwell-conversation", data }],
    providerOptions: { stepwell: { saved: JSON.stringify(saved) } },
  };
}

export function savedOf({ providerOptions }: Message | ModelMessage): SavedMessages | undefined {
  const text = (providerOptions?.stepwell as { saved?: string } | undefined)?.saved;
  return text === undefined ? undefined : JSON.parse(text);
}
