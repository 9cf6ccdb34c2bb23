/**
 * Posts through `node:http`, where the runtime has it. Node's `fetch` takes several times as long for each request, and
 * a worker makes two between a call and its result.
 */

interface Incoming {
  statusCode: number;
  headers: { "content-type"?: string };
  setEncoding(encoding: "utf8"): void;
  on(event: "data", listener: (text: string) => void): void;
  on(event: "end" | "error", listener: (error?: unknown) => void): void;
}

interface Outgoing {
  on(event: "error", listener: (error: unknown) => void): void;
  end(body: Uint8Array): void;
  destroy(error: Error): void;
}

interface Http {
  Agent: new (options: { keepAlive: boolean; timeout: number }) => object;
  request(url: string, options: object, onReply: (reply: Incoming) => void): Outgoing;
}

export interface Reply {
  status: number;
  type: string | undefined;
  text: string;
}

export type Post = (url: string, body: string, limitMs: number) => Promise<Reply>;

/** A connection is closed after this long without a request, so that no server closes it just as it is used again. */
const IDLE_MS = 4000;
const ENCODER = new TextEncoder();

/** Returns nothing in a runtime without that module. The package imports none, so that it also loads in a browser. */
export function nodePost(headers: Record<string, string>): Post | undefined {
  const { process } = globalThis as { process?: { getBuiltinModule?(name: "node:http"): Http | undefined } };
  const http = process?.getBuiltinModule?.("node:http");
  if (!http) return undefined;
  const options = { method: "POST", headers, agent: new http.Agent({ keepAlive: true, timeout: IDLE_MS }) };
  return (url, body, limitMs) => {
    let timer: ReturnType<typeof setTimeout>;
    const reply = new Promise<Reply>((resolve, reject) => {
      const request = http.request(url, options, (incoming) => {
        let text = "";
        incoming.setEncoding("utf8");
        incoming.on("data", (piece) => {
          text += piece;
        });
        incoming.on("end", () =>
          resolve({ status: incoming.statusCode, type: incoming.headers["content-type"], text }),
        );
        incoming.on("error", reject);
      });
      request.on("error", reject);
      timer = setTimeout(() => request.destroy(new Error("it fell silent")), limitMs);
      // With a string as the body, Node.js would encode the headers' bytes as UTF-8 too.
      request.end(ENCODER.encode(body));
    });
    return reply.finally(() => clearTimeout(timer));
  };
}
