/** Keeps a chat's messages across its turns and across `continueAsNew`. */

import type { ModelMessage } from "ai";
import type { Context } from "../index.ts";
import { encode } from "../json.ts";
import { countTurns, lastTurns, placeholderFor, type SavedPart, savedOf, writeSaved } from "./saved.ts";
import { pack } from "./values.ts";

/** Plain JSON. It names every blob that is still needed, since a run holds only the blobs that its journal names. */
export interface SavedConversation {
  parts: SavedPart[];
  /** Whether the last message is a user's. */
  awaitsReply: boolean;
}

/** A replay takes each reply through the AI SDK again, which costs about 10 ms for one that was streamed. */
const MOST_REPLIES_TO_REPLAY = 10;
const MOST_CHARACTERS_TO_REPLAY = 256 * 1024;

export class Conversation {
  readonly #ctx: Context;
  readonly #keep: number;
  #saved: SavedConversation;
  #unsaved: ModelMessage[] = [];
  #saving: Promise<unknown> = Promise.resolve();
  #replies = 0;
  #characters = 0;

  /** `saved` is a result of `save`. With `keep`, the model gets only that many turns before the latest question. */
  constructor(
    ctx: Context,
    { saved, keep = Infinity }: { saved?: SavedConversation | null | undefined; keep?: number | undefined } = {},
  ) {
    if (keep !== Infinity && !(Number.isInteger(keep) && keep >= 1)) {
      throw new TypeError(`\`keep\` is a whole number of turns from 1, not ${keep}`);
    }
    if (saved && !Array.isArray(saved.parts))
      throw new TypeError("`saved` must be a result of a conversation's `save`");
    this.#ctx = ctx;
    this.#keep = keep;
    this.#saved = saved ?? { parts: [], awaitsReply: false };
  }

  /** The messages for the next call, which must use `durable`. One placeholder stands for all that have been saved. */
  get messages(): ModelMessage[] {
    const wanted = this.#keep + (this.#awaitsReply() ? 1 : 0);
    const turns = wanted - countTurns(this.#unsaved);
    const parts = lastParts(this.#saved.parts, turns);
    const unsaved = lastTurns(this.#unsaved, wanted);
    if (parts.length === 0) return unsaved;
    return [placeholderFor({ parts, turns: turns === Infinity ? undefined : turns }), ...unsaved];
  }

  /** Whether so much has been added that a replay is getting slow. Then save, and pass the result to `continueAsNew`. */
  get shouldContinueAsNew(): boolean {
    return this.#replies >= MOST_REPLIES_TO_REPLAY || this.#characters >= MOST_CHARACTERS_TO_REPLAY;
  }

  /** Appends a user's message, or the messages that a call has produced. */
  add(...messages: ModelMessage[]): void {
    for (const message of messages) {
      if (!["user", "assistant", "tool"].includes(message?.role)) {
        throw new TypeError(
          `a conversation takes messages with the role user, assistant or tool, not ${message?.role}; ` +
            "spread a list of messages, and give instructions in the call's settings",
        );
      }
      if (savedOf(message))
        throw new TypeError("this message stands for saved ones; add only the messages that are new");
    }
    this.#characters += encode("a message", pack(messages)).length;
    this.#replies += messages.filter(({ role }) => role === "assistant").length;
    for (const message of messages) {
      // A provider refuses a prompt that goes on past a call with no result, so no later turn could be answered.
      if (message.role !== "tool") this.#unsaved.push(...closeOpenCalls(this.#unsaved));
      this.#unsaved.push(message);
    }
  }

  /** Stores the messages that are new since the last save in a blob, in a step named `save-conversation`. */
  save(): Promise<SavedConversation> {
    // Two saves at once would both store the same messages.
    const saving = this.#saving.then(() => this.#saveNew());
    this.#saving = saving.catch(() => {});
    return saving;
  }

  async #saveNew(): Promise<SavedConversation> {
    const count = this.#unsaved.length;
    if (count === 0) return this.#saved;
    const awaitsReply = this.#awaitsReply();
    const wanted = this.#keep + (awaitsReply ? 1 : 0);
    const messages = lastTurns(this.#unsaved, wanted);
    refuseOpenCalls(messages);
    const blob = await this.#ctx.step("save-conversation", (attempt) => writeSaved(messages, attempt));
    const parts = lastParts([...this.#saved.parts, { blob, turns: countTurns(messages) }], wanted);
    this.#saved = { parts, awaitsReply };
    this.#unsaved = this.#unsaved.slice(count);
    return this.#saved;
  }

  #awaitsReply(): boolean {
    const last = this.#unsaved.at(-1);
    return last ? last.role === "user" : this.#saved.awaitsReply;
  }
}

/** Returns the fewest parts that hold the last `turns` turns. */
function lastParts(parts: SavedPart[], turns: number): SavedPart[] {
  let start = parts.length;
  for (let found = 0; found < turns && start > 0; ) found += (parts[--start] as SavedPart).turns;
  return parts.slice(start);
}

/** Gives the tool's name for the id of each call that has no result. Only the last reply can have such calls. */
function openCalls(messages: ModelMessage[]): Map<string, string> {
  const open = new Map<string, string>();
  for (const { content } of messages.slice(messages.findLastIndex(({ role }) => role !== "tool"))) {
    for (const part of typeof content === "string" ? [] : content) {
      if (part.type === "tool-call" && !part.providerExecuted) open.set(part.toolCallId, part.toolName);
      if (part.type === "tool-result") open.delete(part.toolCallId);
    }
  }
  return open;
}

function closeOpenCalls(messages: ModelMessage[]): ModelMessage[] {
  const output = { type: "error-text", value: "The turn ended before this call had a result." } as const;
  const content = Array.from(
    openCalls(messages),
    ([toolCallId, toolName]) => ({ type: "tool-result", toolCallId, toolName, output }) as const,
  );
  return content.length > 0 ? [{ role: "tool", content }] : [];
}

/** To go on from such a call, the AI SDK must see it in handler code, where saved messages are out of its reach. */
function refuseOpenCalls(messages: ModelMessage[]): void {
  const [name] = openCalls(messages).values();
  if (name !== undefined) {
    throw new TypeError(
      `the call of the tool "${name}" has no result yet; save the conversation when the turn is over`,
    );
  }
}
