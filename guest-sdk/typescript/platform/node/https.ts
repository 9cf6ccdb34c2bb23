import { Agent as HttpAgent } from "./http.ts";
import { defineAgent } from "./internal/http/agent.ts";
import { type RequestArguments, readArguments } from "./internal/http/arguments.ts";
import { ClientRequest } from "./internal/http/request.ts";

export const Agent = defineAgent("https:", 443, HttpAgent);
export const globalAgent = new Agent({ keepAlive: true });

export function request(...given: RequestArguments): ClientRequest {
  const [options, callback] = readArguments(given);
  return new ClientRequest({ ...options, _defaultAgent: https.globalAgent }, callback);
}

export const get = (...given: RequestArguments): ClientRequest => request(...given).end();

const https = { Agent, get, globalAgent, request };

export default https;
