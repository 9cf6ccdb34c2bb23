import { STATUS_TEXTS as STATUS_CODES } from "../fetch/statuses.ts";
import { defineAgent } from "./internal/http/agent.ts";
import type { RequestArguments } from "./internal/http/arguments.ts";
import { validateHeaderName, validateHeaderValue } from "./internal/http/headers.ts";
import { IncomingMessage } from "./internal/http/incoming.ts";
import { OutgoingMessage } from "./internal/http/outgoing.ts";
import { ClientRequest, defaults } from "./internal/http/request.ts";

export { ClientRequest, IncomingMessage, OutgoingMessage, STATUS_CODES, validateHeaderName, validateHeaderValue };

export const METHODS: string[] = (
  "ACL BIND CHECKOUT CONNECT COPY DELETE GET HEAD LINK LOCK M-SEARCH MERGE MKACTIVITY MKCALENDAR MKCOL MOVE NOTIFY OPTIONS " +
  "PATCH POST PROPFIND PROPPATCH PURGE PUT QUERY REBIND REPORT SEARCH SOURCE SUBSCRIBE TRACE UNBIND UNLINK UNLOCK UNSUBSCRIBE"
).split(" ");

export const Agent = defineAgent("http:", 80);
export const globalAgent = new Agent({ keepAlive: true });
export const maxHeaderSize = 16384;
export const request = (...given: RequestArguments): ClientRequest => new ClientRequest(...given);
export const get = (...given: RequestArguments): ClientRequest => request(...given).end();

const http = {
  ...{ Agent, ClientRequest, IncomingMessage, OutgoingMessage, METHODS, STATUS_CODES },
  ...{ get, globalAgent, maxHeaderSize, request, validateHeaderName, validateHeaderValue },
};
defaults.agent = () => http.globalAgent;

export default http;
