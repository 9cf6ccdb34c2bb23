/** A keep-alive HTTP/1.1 client on bare sockets, since the load generator shares its cores with what it measures. */

import net from "node:net";

interface Reply {
  status: number;
  body: string;
}

interface Connection {
  socket: net.Socket;
  usedAt: number;
  awaited?: PromiseWithResolvers<Reply>;
}

/** Sends a JSON value or wasm bytes. Gives the reply's JSON, and throws unless that is a 2xx. */
export type Call = <T = unknown>(method: string, path: string, value?: unknown) => Promise<T>;

/** A server may be closing a connection that sat idle for longer. */
const IDLE_MS = 2000;

/** `text` has one character for each byte. Gives nothing while a part of the reply is missing. */
function parse(text: string): Reply | undefined {
  let at = text.indexOf("\r\n\r\n") + 4;
  if (at < 4) return;
  const head = text.slice(0, at);
  const status = Number(head.slice(9, 12));
  if (!/^transfer-encoding: *chunked/im.test(head)) {
    const length = Number(/^content-length: *(\d+)/im.exec(head)?.[1] ?? 0);
    return text.length < at + length ? undefined : { status, body: text.slice(at) };
  }
  for (let body = ""; ; ) {
    const start = text.indexOf("\r\n", at) + 2;
    const size = Number.parseInt(text.slice(at, start), 16);
    at = start + size + 2;
    if (start < 2 || text.length < at) return;
    if (size === 0) return { status, body };
    body += text.slice(start, start + size);
  }
}

function connect(port: number, idle: Connection[]): Connection {
  const connection: Connection = { socket: net.connect({ host: "127.0.0.1", port, noDelay: true }), usedAt: 0 };
  let text = "";
  let failure = new Error("the connection closed");
  connection.socket.on("error", (error) => {
    failure = error;
  });
  connection.socket.on("close", () => connection.awaited?.reject(failure));
  connection.socket.on("data", (bytes) => {
    text += bytes.toString("latin1");
    const reply = parse(text);
    if (!reply) return;
    text = "";
    connection.usedAt = performance.now();
    idle.push(connection);
    connection.awaited?.resolve(reply);
  });
  return connection;
}

export function client(port: number): Call {
  const idle: Connection[] = [];
  const take = (): Connection => {
    for (let connection = idle.pop(); connection; connection = idle.pop()) {
      if (connection.socket.writable && performance.now() - connection.usedAt < IDLE_MS) return connection;
      connection.socket.destroy();
    }
    return connect(port, idle);
  };
  return async (method, path, value) => {
    const isWasm = Buffer.isBuffer(value);
    const payload = isWasm ? value : (JSON.stringify(value) ?? "");
    const about =
      payload &&
      `content-type: application/${isWasm ? "wasm" : "json"}\r\ncontent-length: ${Buffer.byteLength(payload)}\r\n`;
    const head = `${method} ${path} HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\n${about}\r\n`;
    const connection = take();
    connection.awaited = Promise.withResolvers();
    connection.socket.write(isWasm ? Buffer.concat([Buffer.from(head), value]) : head + payload);
    const { status, body } = await connection.awaited.promise;
    if (status >= 300) throw new Error(`${method} ${path}: ${status} ${body.slice(0, 500)}`);
    return body ? JSON.parse(body) : undefined;
  };
}
