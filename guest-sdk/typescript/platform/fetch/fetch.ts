/** `fetch`. The host follows redirects and decompresses replies, as the edition says. */

import { mayRefuse } from "../../src/refusals.ts";
import { currentLifetime } from "../../src/sides.ts";
import { WHOLE_BYTES } from "./content.ts";
import { exchange } from "./exchange.ts";
import { fieldValue, joinRepeated } from "./headers.ts";
import { type Init, readRequest } from "./request.ts";
import { Response, responseTo } from "./response.ts";

export async function fetch(input: unknown, init?: Init | null): Promise<Response> {
  const { url, method, fields: headers, content, signal, integrity, redirect: wanted } = readRequest(input, init);
  const scheme = url[1];
  if (scheme === "data") return fromDataUrl(url[4]);
  if (scheme !== "https" && scheme !== "http") throw new TypeError(`fetch needs an http or https URL, not ${scheme}`);
  if (url[2]) throw new TypeError("a request's URL must not hold credentials; send an Authorization header");

  const isFirstEdition = currentLifetime()?.edition === 1;
  const redirect = isFirstEdition ? "manual" : wanted;
  if (redirect !== "follow" && redirect !== "manual" && redirect !== "error") {
    throw new TypeError(`"${redirect}" is no value for \`redirect\`; give "follow", "manual" or "error"`);
  }
  if (!isFirstEdition && (integrity || init?.dispatcher)) {
    throw new TypeError(`fetch does not support \`${integrity ? "integrity" : "dispatcher"}\` here; leave it out`);
  }
  if (fieldValue(headers, "accept") === null) headers.push("accept", "*/*");
  const bodyBlob = content?.takeBlob();
  // The host holds any other body whole, so nothing is lost by reading a stream to its end first.
  const whole = bodyBlob ? undefined : content?.read(WHOLE_BYTES);
  const body = whole instanceof Promise ? await orAbort(whole, signal) : whole;
  const sent = isFirstEdition ? headers : joinRepeated(headers);
  const request = { method, url, headers: sent, body, bodyBlob, signal, redirect, decode: !isFirstEdition };
  return responseTo(url[0], method, await exchange(request));
}

function orAbort<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    if (signal.aborted && !mayRefuse()) return;
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

function fromDataUrl(target: string): Response {
  const [, type, isBase64, data] = /^([^,]*?)(; *base64)?,(.*)$/is.exec(target) ?? [];
  if (data === undefined) throw new TypeError("a data URL needs a comma between its type and its data");
  const toByte = (_: string, digits: string): string => String.fromCharCode(Number.parseInt(digits, 16));
  const text = data.replace(/%([\da-f]{2})/gi, toByte);
  const bytes = isBase64 ? Uint8Array.fromBase64(text) : Uint8Array.from(text, (byte) => byte.charCodeAt(0));
  return new Response(bytes, { statusText: "OK", headers: { "content-type": type || "text/plain;charset=US-ASCII" } });
}
