/** The streams of `node:zlib`. */

import type { Codec } from "../../compression/codec.ts";
import { asBuffer, Buffer } from "../internal/buffer-class.ts";
import { checkInteger } from "../internal/errors.ts";
import { finished, Transform } from "../stream.ts";
import { unsupportedError } from "../unsupported.ts";
import { constants } from "./constants.ts";
import { type Job, type Kind, type Options, startJob, withErrno } from "./job.ts";

type Done = (error?: unknown) => void;

/** `flush` writes an empty chunk, which takes its turn among the others. This gives each one's kind of flush. */
const FLUSHES = new WeakMap<object, number>();

export class ZlibStream extends Transform {
  readonly #job: Job;
  /** Goes on with the current chunk, if that is waiting for the reader. */
  #resume: (() => void) | undefined;

  constructor(kind: Kind, options?: Options) {
    super({ ...options, flush: undefined, encoding: null, objectMode: false, writableObjectMode: false });
    this.#job = startJob(kind, options);
  }

  get bytesWritten(): number {
    return this.#job.codec.bytesRead;
  }

  flush(kind?: unknown, callback?: unknown): void {
    const done = (typeof kind === "function" ? kind : callback) as (() => void) | undefined;
    const flush = typeof kind === "function" || kind === undefined ? constants.Z_FULL_FLUSH : kind;
    checkInteger("kind", flush, constants.Z_NO_FLUSH, constants.Z_BLOCK);
    if (!this.writableEnded) {
      const marker = Buffer.alloc(0);
      FLUSHES.set(marker, flush);
      this.write(marker, done);
    } else if (done) {
      // The end of the input flushes everything.
      finished(this, { readable: false }, () => done());
    }
  }

  reset(): void {
    this.#job.codec.reset();
  }

  close(callback?: Done): void {
    if (callback) finished(this, {}, callback);
    this.destroy();
  }

  params(): never {
    throw unsupportedError(
      "The zlib method params",
      "give `level` and `strategy` as options when you create the stream",
    );
  }

  override _transform(chunk: Uint8Array, _encoding: string, done: Done): void {
    this.#pump(this.#job.codec.process(chunk, FLUSHES.get(chunk) ?? this.#job.flush), done);
  }

  override _flush(done: Done): void {
    this.#pump(this.#job.codec.process(Buffer.alloc(0), this.#job.finishFlush), done);
  }

  override _read(size: number): void {
    const resume = this.#resume;
    this.#resume = undefined;
    if (resume) resume();
    else super._read(size);
  }

  override _destroy(error: unknown, done: Done): void {
    this.#job.codec.close();
    done(error);
  }

  /** Stops while the reader has enough, so that one chunk cannot fill the memory however much it expands. */
  #pump(pieces: ReturnType<Codec["process"]>, done: Done): void {
    while (!this.destroyed) {
      let piece: Uint8Array | undefined;
      try {
        piece = pieces.next().value;
      } catch (error) {
        done(withErrno(error));
        return;
      }
      if (!piece) break;
      if (!this.push(asBuffer(piece)) && !this.destroyed) {
        this.#resume = () => this.#pump(pieces, done);
        return;
      }
    }
    if (this.#job.codec.hasTrailingBytes) this.push(null);
    done();
  }
}
