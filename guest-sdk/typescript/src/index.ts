/// <reference path="./host.d.ts" preserve="true" />
/// <reference path="./engine.d.ts" />

/**
 * Write a Stepwell handler in TypeScript.
 *
 * The host records each result, and after a crash or a long wait runs the handler again from the top,
 * skipping the bodies of finished steps. So handler code must not read what a body wrote to memory:
 * return it from the step.
 */

export type { Attempt } from "./attempt.ts";
export type { BlobData, BlobHandle, GetBlobOptions, PutBlobOptions } from "./blobs.ts";
export type { Context, Event, Info, Winner } from "./context.ts";
export type { Duration } from "./duration.ts";
export { Failure, type FailureOptions } from "./failure.ts";
export { ensureOk } from "./fetch.ts";
export { type Handler, handler } from "./handler.ts";
export type { Stored } from "./json.ts";
export type {
  AskOptions,
  CallOptions,
  ChildOptions,
  ContinueOptions,
  HookOptions,
  LinkOptions,
  NameOptions,
  SendOptions,
  Start,
  StepOptions,
  TakeOptions,
  WaitOptions,
} from "./options.ts";
export type { WebhookReply, WebhookRequest } from "./webhook.ts";
