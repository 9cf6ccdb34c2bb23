/** The parts of the API's replies that the console reads. */

import type { Json } from "./json.ts";

export const STATUSES = [
  "pending",
  "running",
  "waiting",
  "paused",
  "blocked",
  "completed",
  "failed",
  "cancelled",
] as const;
export type Status = (typeof STATUSES)[number];

export interface List<T> {
  items: T[];
  next: string | null;
}
export interface Failure {
  code: string;
  message: string;
  details?: Json;
  stack?: string;
}
export interface Wait {
  operation: number;
  kind: "event" | "sleep" | "retry" | "child";
  name: string;
  type: string | null;
  child: string | null;
  prompt: Json;
  deadline: string | null;
}
export interface Run {
  id: string;
  handler: string;
  version: number;
  status: Status;
  input: Json;
  output: Json;
  error: Failure | null;
  waiting_on: Wait[];
  usage: Record<string, Json>;
  budget: Record<string, Json>;
  message: string | null;
  progress: { stage: string; current: Json; total: Json } | null;
  pause_reason: string | null;
  cancel_deadline: string | null;
  cleaned_up: boolean | null;
  labels: Record<string, string>;
  parent: string | null;
  concurrency_key: string | null;
  last_seq: number;
  created_at: string;
  ended_at: string | null;
}
export interface Entry {
  seq: number;
  at: string;
  kind: string;
  operation?: number;
  name?: string;
  topic?: string;
  of?: string;

  run?: string;
  result?: Json;
  output?: Json;
  payload?: Json;
  events?: { payload: Json }[];
  error?: Failure;
  stream?: string;
  message?: string;
}
export interface Chunk {
  kind: "chunk";
  operation: number;
  name: string;
  attempt: number;
  position: number;
  chunk: Json;
}
export interface Event {
  id: string;
  type: string;
  payload: Json;
  accepted_at: string;
  consumed: boolean;
}
export interface Question {
  run: string;
  handler: string;
  wait: number;
  type: string;
  prompt: Json;
  deadline: string | null;
}
export interface Version {
  handler: string;
  version: number;
  created_at: string;
  deployment: { component: string };
  current?: boolean;
  open_runs?: number;
}
export interface Upgraded {
  moved: string[];
  kept: { run: string; reason: string }[];
  next: string | null;
}
export interface Schedule {
  name: string;
  settings: { handler: string; cron: string | null; every_ms: number | null; time_zone: string | null };
  paused: boolean;
  next_ticks: string[];
  last_run: string | null;
}
export interface Relay {
  name: string;
  state: "healthy" | "failing" | "open" | "absent";
  backlog: number;
  error: string | null;
  set_aside: number;
}
