/** What a run's entries add up to: its operations over time, its mailbox, its logs, its blobs and its streamed text. */

import { isBlob, isObject, type Json, textOf } from "../json.ts";
import type { BlobHandle, Chunk, Entry } from "../types.ts";
import { Operations } from "./operations.ts";

export const STREAMED_CHARACTERS = 100_000;

export interface Mail {
  entry: Entry;
  isRead: boolean;
  /** For an ask, the entry that answers it. */
  answer?: Entry;
}

export interface Streamed {
  operation: number;
  name: string;
  position: number;
  text: string;
  /** Its start has been dropped here, for its length. */
  isCut: boolean;
}

export class Story {
  readonly entries: Entry[] = [];
  readonly operations = new Operations();
  readonly logs: Entry[] = [];
  readonly mailbox: Mail[] = [];
  readonly blobs = new Map<string, { blob: BlobHandle; entry: Entry }>();
  readonly streamed = new Map<number, Streamed>();
  /** The entry that made this run a fork, if it is one. A fork's copied entries may hold earlier ones. */
  fork: Entry | undefined;
  /** The id of the last entry or chunk, after which a new connection goes on. */
  lastEventId: string | undefined;
  readonly #mailById = new Map<string, Mail>();

  /** The entry at which what is known starts. It is past 1 if the journal is very long, or its start has expired. */
  get firstSeq(): number {
    return this.entries[0]?.seq ?? 1;
  }

  add(entry: Entry): void {
    this.entries.push(entry);
    this.operations.add(entry);
    this.#addMail(entry);
    if (entry.kind === "log") this.logs.push(entry);
    if (entry.kind === "step.started") this.streamed.delete(entry.operation ?? 0);
    if (entry.kind === "run.forked") this.fork = entry;
    if (entry.kind === "run.retried") this.fork = undefined;
  }

  addChunk({ operation, name, position, chunk }: Chunk): void {
    const before = this.streamed.get(operation) ?? { position: -1, text: "", isCut: false };
    const gap = position > before.position + 1 ? "[some text is missing] " : "";
    const text = `${before.text}${gap}${textOf(chunk)}${typeof chunk === "string" ? "" : "\n"}`;
    const isCut = before.isCut || text.length > STREAMED_CHARACTERS;
    this.streamed.set(operation, { operation, name, position, text: text.slice(-STREAMED_CHARACTERS), isCut });
  }

  addBlobs(entry: Entry, value = entry as unknown as Json): void {
    if (isBlob(value)) this.blobs.set(value.$blob, this.blobs.get(value.$blob) ?? { blob: value, entry });
    else if (Array.isArray(value) || isObject(value))
      for (const member of Object.values(value)) this.addBlobs(entry, member);
  }

  #addMail(entry: Entry): void {
    if (entry.kind === "event.received") {
      const mail = { entry, isRead: false };
      this.mailbox.push(mail);
      this.#mailById.set(String(entry.seq), mail);
    }
    if (entry.kind === "event.consumed")
      for (const { id } of entry.events ?? []) Object.assign(this.#mailById.get(id) ?? {}, { isRead: true });
    if (entry.kind === "ask.answered") Object.assign(this.#mailById.get(entry.event ?? "") ?? {}, { answer: entry });
  }
}
