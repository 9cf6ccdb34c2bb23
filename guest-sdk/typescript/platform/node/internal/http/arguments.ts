/** Reads the arguments of `http.request`. */

import { unsupportedError } from "../../unsupported.ts";
import { urlToHttpOptions } from "../../url.ts";
import { checkInteger, checkString, coded } from "../errors.ts";
import type { Agent } from "./agent.ts";
import { validateHeaderName } from "./headers.ts";
import type { IncomingMessage } from "./incoming.ts";
import type { RequestOptions } from "./options.ts";

type OnResponse = (response: IncomingMessage) => void;
export type RequestArguments = (string | URL | RequestOptions | OnResponse | undefined)[];

export function readArguments(given: RequestArguments): [RequestOptions, OnResponse | undefined] {
  const [first, second] = given;
  const url = typeof first === "string" ? new URL(first) : first;
  const base = url instanceof URL ? urlToHttpOptions(url) : url;
  const options = { ...(typeof base === "object" && base), ...(typeof second === "object" && second) };
  return [options, given.find((value) => typeof value === "function")];
}

export interface Target {
  protocol: string;
  host: string;
  port: number;
  method: string;
  path: string;
}

/** Returns where the request goes, with the defaults filled in. */
export function targetOf(options: RequestOptions, defaultAgent: Agent, agent: Agent | undefined): Target {
  const protocol = options.protocol || defaultAgent.protocol;
  const expected = agent?.protocol || defaultAgent.protocol;
  if (protocol !== expected) {
    throw coded(new TypeError(`Protocol "${protocol}" not supported. Expected "${expected}"`), "ERR_INVALID_PROTOCOL");
  }
  const host = options.hostname || options.host || "localhost";
  checkString("options.host", host);
  const port = Number(options.port || options.defaultPort || agent?.defaultPort || defaultAgent.defaultPort);
  checkInteger("options.port", port, 1, 65535);

  const method = options.method || "GET";
  checkString("options.method", method);
  validateHeaderName(method, "Method");
  const path = String(options.path || "/");
  if (/[^\x21-\xff]/.test(path)) {
    throw coded(new TypeError("Request path contains unescaped characters"), "ERR_UNESCAPED_CHARACTERS");
  }
  if (!path.startsWith("/")) {
    throw unsupportedError(
      "A request `path` that does not start with /",
      "for a proxy, set the host's `proxy` setting",
    );
  }
  return { protocol, host, port, method: method.toUpperCase(), path };
}

/** The host and the port, as the `Host` header has them. */
export function authorityOf({ protocol, host, port }: Pick<RequestOptions, "protocol" | "host" | "port">): string {
  const name = host?.includes(":") && !host.startsWith("[") ? `[${host}]` : host;
  return Number(port) === (protocol === "https:" ? 443 : 80) ? `${name}` : `${name}:${port}`;
}
