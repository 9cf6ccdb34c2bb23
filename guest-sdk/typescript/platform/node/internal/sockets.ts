/** Packages make sockets as they load and test for them with `instanceof`, so these fail only when they are used. */

import { Duplex } from "../stream.ts";
import { unsupportedError } from "../unsupported.ts";

export class Socket extends Duplex {
  readonly connecting = false;

  constructor() {
    // The arguments describe a connection, and are not options of a stream.
    super({});
  }

  connect(): never {
    throw unsupportedError("net.Socket.connect");
  }

  override _read(): void {
    this.destroy(unsupportedError("net.Socket.read"));
  }

  override _write(_chunk: unknown, _encoding: string, done: (error: Error) => void): void {
    done(unsupportedError("net.Socket.write"));
  }

  address(): object {
    return {};
  }

  // The host tunes its own connections, and nothing keeps a handler alive. So these settings have nothing to change.
  setKeepAlive(): this {
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

export class TLSSocket extends Socket {
  /** `got` imports http2-wrapper, which reads the constructor of this as it loads. */
  readonly _handle = { _parentWrap: this };
}

/** Stands for the host's own check of a certificate. `got` passes it with each request. */
export function checkServerIdentity(): never {
  throw unsupportedError("tls.checkServerIdentity");
}
