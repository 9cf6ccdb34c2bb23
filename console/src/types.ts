/** The API's replies, as `json.ts` parses them. */

import type { Json } from "./json.ts";
import type { Schema } from "./schemas.ts";

/** The generated types have `unknown` for any JSON value. */
type Parsed<T> = unknown extends T ? Json : { [Key in keyof T]: Parsed<T[Key]> };

export type Status = Schema<"Status">;
export const STATUSES = [
  "pending",
  "running",
  "waiting",
  "paused",
  "blocked",
  "completed",
  "failed",
  "cancelled",
] as const satisfies Status[];

export interface List<T> extends Omit<Schema<"List_VersionUse">, "items"> {
  items: T[];
}
export type Failure = Parsed<Schema<"Failure">>;
export type Wait = Parsed<Schema<"Wait">>;
export interface Run extends Omit<Parsed<Schema<"Run">>, "progress"> {
  /** A handler chooses these counts, so they may be past 2^53. */
  progress: (Omit<Schema<"Progress">, "current" | "total"> & { current: Json; total: Json }) | null;
}
/** The API's document lists only the fields that every kind of entry has. */
export interface Entry extends Pick<Schema<"Entry">, "seq" | "at" | "kind"> {
  operation?: number;
  attempt?: number;
  name?: string;
  topic?: string;
  key?: string;
  value?: Json;
  of?: string;
  type?: string;
  ask?: boolean;
  answers?: boolean;
  dropped?: boolean;
  /** The id of the ask that this answers. */
  event?: string;
  reply?: Json;
  state?: Json;
  url?: string;
  run?: string;
  result?: Json;
  output?: Json;
  payload?: Json;
  events?: { id: string; payload: Json }[];
  error?: Failure;
  stream?: string;
  message?: string;
  /** The wait that an event names. */
  wait?: number;
  verb?: string;
  reason?: string;
  by?: string;
  sender?: string;
  source?: string;
  to?: number;
  detached?: boolean;
  status?: Status;
  queue?: string;
  worker?: string;
  claimed_at?: string;
  throttle?: string;
  metric?: string;
  stage?: string;
}
export interface Chunk extends Parsed<Schema<"Chunk">> {
  kind: "chunk";
}
export type Question = Parsed<Schema<"Question">>;
/** Only the list of one handler's versions says how each version is used. */
export type Version = Schema<"Version"> & Partial<Schema<"VersionUse">>;
export type Upgraded = Parsed<Schema<"Upgraded">>;
export type Schedule = Parsed<Schema<"Schedule">>;
export type Relay = Schema<"RelayHealth">;
export type Queue = Schema<"Queue">;
export type Throttle = Schema<"Throttle">;
export type Identity = Schema<"Identity">;
export type RunCounts = Schema<"RunCounts">;
export type RunHistory = Schema<"RunHistory">;
export type RunFigures = Schema<"RunFigures">;
export type Recorded = Schema<"Recorded">;
export type BlobHandle = Schema<"Blob">;
