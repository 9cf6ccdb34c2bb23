// The native modules that the SDK uses. `js-runtime/engine` implements them.

declare module "stepwell:engine" {
  /** Names the function that the component's export calls. */
  export function setRun(run: (input: string) => import("stepwell:task/operations@1.0.0").Completion): void;
  /** Returns a file that the builder has handed over, once. */
  export function takeFile(name: string): Uint8Array<ArrayBuffer> | undefined;
  /** Runs promise callbacks until none is left, or one throws. */
  export function runJobs(): void;
  /** Runs them while their frames have that owner. Returns the next one's owner, or `null` if none is left. */
  export function runJobsOf(owner: unknown): unknown;
  /** Takes the next promise callback out of the queue. */
  export function holdJob(): void;
  /** Puts the held callbacks back, in their order and ahead of all others. */
  export function releaseJobs(): void;
  /** Each promise callback runs with the value that was set when it was registered. */
  export function asyncContext(): unknown;
  export function setAsyncContext(value: unknown): void;
  /** The host's monotonic clock, in milliseconds. */
  export function now(): number;
  /** Replaces the one alarm, or removes it. */
  export function setAlarm(delay: number | undefined): void;
  /** Returns those of the requests that can go on, and 0 if the alarm has rung. */
  export function wait(requests: number[], blocks: boolean): number[];
  /** Writes to standard output (1) or standard error (2). */
  export function write(stream: 1 | 2, text: string): void;
  /** The input of the latest match of a regular expression, and where the match and its first nine groups start and end. */
  export function lastMatch(): [input: string | undefined, ...offsets: number[]];
  export function isProxy(value: unknown): boolean;
  /** The state is 0 while the promise is pending, 1 if it is fulfilled and 2 if it is rejected. */
  export function promiseState(promise: Promise<unknown>): [state: 0 | 1 | 2, result: unknown];
  export function random(): number;
  export function randomBytes(length: number): Uint8Array<ArrayBuffer>;
}

declare module "stepwell:engine/http" {
  /** The request is closed when nothing refers to its ticket. */
  export interface Ticket {
    readonly number: number;
  }
  /** `headers` has each name followed by its value. If `body` is `null`, it follows through `writePiece` and `endBody`. */
  export function send(
    method: string,
    isSecure: boolean,
    authority: string,
    path: string,
    headers: string[],
    body: string | Uint8Array | null | undefined,
  ): Ticket;
  /** Returns how many of the bytes the host takes now, or `undefined` if it has stopped reading. */
  export function writePiece(request: number, bytes: Uint8Array): number | undefined;
  export function endBody(request: number): void;
  /** Returns the status and the headers, or `undefined` if the reply has not come yet. */
  export function takeHead(request: number): [number, ...string[]] | undefined;
  /**
   * Returns the next bytes, `undefined` if none have come yet, or `null` at the end. With `mostBytes`, it returns nothing
   * until it has the whole rest of the reply, or more bytes than that.
   */
  export function read(request: number, mostBytes: number | undefined): Uint8Array<ArrayBuffer> | null | undefined;
  export function isOpen(request: number): boolean;
  export function close(request: number): void;
}

declare module "stepwell:engine/json" {
  /** Like `JSON.stringify`, but asks `other` for the text of each value that is not plain. */
  export function stringify(value: unknown, other: (key: string, value: unknown) => string): string | undefined;
  /** Whether the text has 16 digits in a row. */
  export function hasLongDigits(text: string): boolean;
}
