import { Readable } from "../../stream.ts";
import { distinctHeaders } from "./headers.ts";
import type { ClientRequest } from "./request.ts";
import type { RequestSocket } from "./socket.ts";

export class IncomingMessage extends Readable {
  httpVersion = "1.1";
  httpVersionMajor = 1;
  httpVersionMinor = 1;
  statusCode: number | null = null;
  statusMessage: string | null = null;
  method = null;
  url = "";
  headers: Record<string, string | string[]> = {};
  rawHeaders: string[] = [];
  trailers = {};
  rawTrailers = [];
  /** Whether the whole body has arrived. */
  complete = false;
  aborted = false;
  req: ClientRequest | undefined;

  constructor(public socket?: RequestSocket) {
    super();
  }

  get connection(): RequestSocket | undefined {
    return this.socket;
  }

  get headersDistinct(): Record<string, string[]> {
    return distinctHeaders(this.rawHeaders);
  }

  setTimeout(timeout: number, callback?: () => void): this {
    if (callback) this.on("timeout", callback);
    this.socket?.setTimeout(timeout);
    return this;
  }

  /** The request replaces this with the reader of its reply. */
  override _read(): void {}

  override _destroy(error: unknown, done: (error?: unknown) => void): void {
    if (!this.readableEnded) {
      this.aborted = true;
      this.emit("aborted");
    }
    this.req?.destroy();
    // As in Node.js, a reply that nobody listens to fails quietly.
    done(this.listenerCount("error") > 0 ? error : null);
  }
}
