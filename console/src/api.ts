/** Calls to the public API, and what they show of the connection. */

import { parse } from "./json.ts";
import { Signal } from "./signal.ts";
import type { List } from "./types.ts";

const TOKEN_KEY = "stepwell-token";
const READ_TIMEOUT_MS = 15_000;

export const namespace = new URLSearchParams(location.search).get("namespace") ?? "";
export const token = new Signal(localStorage.getItem(TOKEN_KEY) ?? "");
/** Why the host is out of reach, or empty. */
export const outage = new Signal("");
export const needsToken = new Signal(false);
/** Raised by each action, so that what is shown is read again at once. */
export const actions = new Signal(0);
export const isShown = new Signal(!document.hidden);
document.addEventListener("visibilitychange", () => isShown.set(!document.hidden));

/** The API's own refusal, in its own words. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string | undefined;

  constructor(status: number, code: string | undefined, detail: string) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export function keepToken(value: string): void {
  if (value) localStorage.setItem(TOKEN_KEY, value);
  else localStorage.removeItem(TOKEN_KEY);
  token.set(value);
  needsToken.set(false);
}

/** Escapes each value as one part of a path or a query. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** `fetch` sends each character of a header as one byte. */
function asBytes(text: string): string {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

/** Gives a successful reply. Paths are relative, so that a proxy may put the host under a prefix. */
export async function open(path: string, init: RequestInit & { headers?: Record<string, string> }): Promise<Response> {
  const sent = token.value;
  const headers = {
    ...init.headers,
    ...(sent && { authorization: `Bearer ${asBytes(sent)}` }),
    ...(namespace && { "stepwell-namespace": asBytes(namespace) }),
  };
  const reply = await fetch(path, { ...init, headers, cache: "no-store" }).catch((error: Error) => {
    if (error.name !== "AbortError") outage.set("The host does not answer.");
    throw new Error(`The host did not answer${init.body ? ", so it is unknown whether this was done" : ""}.`);
  });
  if (reply.ok) {
    outage.set("");
    return reply;
  }
  const problem: { code?: string; detail?: string } = await reply.json().catch(() => ({}));
  const refusal = new Refusal(reply.status, problem.code, problem.detail ?? `The host answered ${reply.status}.`);
  outage.set(reply.status >= 500 ? `The host cannot serve: ${refusal.message}` : "");
  if (reply.status === 401 && sent === token.value) needsToken.set(true);
  throw refusal;
}

export async function get<T>(path: string, signal: AbortSignal): Promise<T> {
  const reply = await open(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]) });
  return parse(await reply.text());
}

/** Every page of a list that stays short. */
export async function getAll<T>(path: string, signal: AbortSignal): Promise<T[]> {
  const items: T[] = [];
  for (let cursor: string | null = ""; cursor !== null; ) {
    const page: List<T> = await get(`${path}?limit=1000${cursor && url`&cursor=${cursor}`}`, signal);
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  try {
    const headers = { "content-type": "application/json" };
    return parse(await (await open(path, { method: "POST", headers, body: JSON.stringify(body) })).text());
  } finally {
    actions.set(actions.value + 1);
  }
}

/** `crypto.randomUUID` needs HTTPS. */
export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
