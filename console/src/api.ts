/** Calls to the public API. */

import { parse } from "./json.ts";
import { inWords, Outage, Refusal } from "./refusals.ts";
import { isRefused, namespace, token } from "./session.ts";
import { Signal } from "./signal.ts";
import type { List } from "./types.ts";

/** A call of an upgrade works for up to 20 s, and may then wait as long again for a run that is executing. */
const CHANGE_TIMEOUT_MS = 60_000;
export const NO_ANSWER = "The host does not answer.";
const NOT_THE_HOST = "Something other than the host answers, perhaps a proxy or its sign-in page.";

type Init = RequestInit & { headers?: Record<string, string> };

/** It is raised to have everything that is shown read again at once. */
const rereads = new Signal(0);
export const onReread = (listener: () => void): (() => void) => rereads.subscribe(listener);
export const reread = (): void => rereads.set(rereads.value + 1);

/** Escapes each value as one part of a path or a query. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  // A payload may hold half of a surrogate pair, at which `encodeURIComponent` throws.
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(String(value).toWellFormed())));
}

/** `fetch` sends each character of a header as one byte. */
function asBytes(text: string): string {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

function unanswered(): never {
  throw new Outage(NO_ANSWER);
}

export function checkType(reply: Response, type: string): void {
  if (!reply.headers.get("content-type")?.includes(type)) throw new Outage(NOT_THE_HOST);
}

/** Gives a successful reply. Paths are relative, so that a proxy may put the host under a prefix. */
export async function open(path: string, init: Init): Promise<Response> {
  const sent = token.value;
  const headers = {
    ...init.headers,
    ...(sent && { authorization: `Bearer ${asBytes(sent)}` }),
    ...(namespace && { "stepwell-namespace": asBytes(namespace) }),
  };
  const reply = await fetch(path, { ...init, headers, cache: "no-store" }).catch(unanswered);
  if (reply.ok) return reply;
  const { code, detail }: { code?: string; detail?: string } = await reply.json().catch(() => ({}));
  if (!code || !detail) throw new Outage(`${NO_ANSWER} A proxy reports the status ${reply.status}.`);
  if (reply.status > 501) throw new Outage(`The host cannot serve. ${inWords(code, detail)}`);
  if (reply.status === 401 && sent === token.value) isRefused.set(true);
  throw new Refusal(code, inWords(code, detail));
}

async function bodyOf<T>(reply: Response): Promise<T> {
  checkType(reply, "json");
  return parse(await reply.text().catch(unanswered));
}

export async function get<T>(path: string, signal: AbortSignal): Promise<T> {
  return bodyOf(await open(path, { signal }));
}

/** Gives `null` if the read is about a run that does not exist. */
export function unlessGone<T>(read: Promise<T>): Promise<T | null> {
  return read.catch((error) => {
    if (error.code !== "run-not-found") throw error;
    return null;
  });
}

export function find<T>(path: string, signal: AbortSignal): Promise<T | null> {
  return unlessGone(get<T>(path, signal));
}

export async function* pagesOf<T>(path: string, signal: AbortSignal): AsyncGenerator<T[]> {
  const first = `${path}${path.includes("?") ? "&" : "?"}limit=1000`;
  for (let cursor: string | null = ""; cursor !== null; ) {
    const page: List<T> = await get(`${first}${cursor && url`&cursor=${cursor}`}`, signal);
    yield page.items;
    cursor = page.next;
  }
}

/** Every page of a list that stays short. */
export async function getAll<T>(path: string, signal: AbortSignal): Promise<T[]> {
  const items: T[] = [];
  for await (const page of pagesOf<T>(path, signal)) items.push(...page);
  return items;
}

/** Asks for a change. `isNew` says whether the host created something, or found it there already. */
export async function send<T>(method: string, path: string, body: object): Promise<{ value: T; isNew: boolean }> {
  try {
    const reply = await open(path, {
      method,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS),
    });
    return { value: await bodyOf(reply), isNew: reply.status === 201 };
  } catch (error) {
    throw error instanceof Outage ? new Outage(`${error.message} It is unknown whether this was done.`) : error;
  }
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  return (await send<T>("POST", path, body)).value;
}

/** A plain link could not carry the token. */
export async function download(path: string, name: string): Promise<void> {
  const reply = await open(path, {});
  // With its own type, a file that is opened in a tab could run as a page of this origin.
  const file = new Blob([await reply.blob().catch(unanswered)], { type: "application/octet-stream" });
  const href = URL.createObjectURL(file);
  const plainName = name.replace(/[^\p{L}\p{N}._-]|^\./gu, "_");
  Object.assign(document.createElement("a"), { href, download: plainName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `crypto.randomUUID` needs HTTPS. */
export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
