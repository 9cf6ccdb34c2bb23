/** The options of `http.request`, and the refusal of those that only the owner of a connection could honour. */

import { unsupportedError } from "../../unsupported.ts";
import { checkServerIdentity } from "../sockets.ts";
import type { Agent, Connected } from "./agent.ts";
import type { HeaderValue } from "./headers.ts";

export interface RequestOptions {
  protocol?: string;
  host?: string;
  hostname?: string;
  port?: number | string;
  defaultPort?: number | string;
  path?: string;
  method?: string;
  auth?: string;
  headers?: Record<string, HeaderValue> | string[] | [string, string][];
  agent?: Agent | false;
  createConnection?: (options: RequestOptions, connected: Connected) => unknown;
  setHost?: boolean;
  joinDuplicateHeaders?: boolean;
  signal?: AbortSignal;
  timeout?: number;
  [other: string]: unknown;
}

/** Says whether a value asks for no more than the host does anyway. */
type Allows = (value: unknown, options: RequestOptions) => boolean;

const none: Allows = (value) => !value;
const TRUST = "the host checks every certificate; add the authority to its `ca_file` setting";
const IDENTITY = "the host sends no client certificate; call the server through a gateway that adds one";
const HOST_CONNECTS = "the host makes the connection; leave the option out";

/** Stripe's client sends such a list. The host has none of the ciphers that it rules out. */
const DEFAULT_CIPHERS = /^DEFAULT(:!(aNULL|eNULL|LOW|EXPORT|SSLv2|MD5|RC4|3?DES))*$/;

const CONNECTION_OPTIONS: Record<string, [Allows, remedy?: string]> = {
  socketPath: [none, "a handler reaches servers only by their URLs"],
  proxyEnv: [none, "set the host's `proxy` setting"],
  localAddress: [none],
  localPort: [none],
  lookup: [none],
  family: [none],
  insecureHTTPParser: [none],
  maxHeaderSize: [none],
  uniqueHeaders: [none, "join the header's values yourself"],
};

const TLS_OPTIONS: Record<string, [Allows, remedy?: string]> = {
  rejectUnauthorized: [(value) => value !== false, TRUST],
  checkServerIdentity: [(value) => value === checkServerIdentity, TRUST],
  ca: [none, TRUST],
  crl: [none],
  cert: [none, IDENTITY],
  key: [none, IDENTITY],
  pfx: [none, IDENTITY],
  pskCallback: [none],
  secureContext: [none],
  secureOptions: [none],
  secureProtocol: [none],
  sigalgs: [none],
  ecdhCurve: [(value) => value === "auto"],
  ciphers: [(value) => DEFAULT_CIPHERS.test(String(value))],
  minVersion: [(value) => value !== "TLSv1.3"],
  maxVersion: [(value) => value === "TLSv1.3"],
  servername: [(value, { host }) => !value || value === host],
  ALPNProtocols: [(value) => Array.isArray(value) && value.includes("http/1.1")],
};

export function refuseUnsupported(options: RequestOptions): void {
  for (const table of options.protocol === "https:" ? [CONNECTION_OPTIONS, TLS_OPTIONS] : [CONNECTION_OPTIONS]) {
    for (const [name, [allows, remedy = HOST_CONNECTS]] of Object.entries(table)) {
      const value = options[name];
      if (value === undefined || value === null || allows(value, options)) continue;
      throw unsupportedError(`The request option \`${name}${value === false ? ": false" : ""}\``, remedy);
    }
  }
}
