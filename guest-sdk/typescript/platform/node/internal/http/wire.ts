/** Hands a `ClientRequest` to the host. */

import type { RequestUrl } from "stepwell:engine/web";
import { type Exchange, exchange } from "../../../fetch/exchange.ts";
import { unsupportedError } from "../../unsupported.ts";
import type { Buffer } from "../buffer-class.ts";
import { coded } from "../errors.ts";
import { authorityOf } from "./arguments.ts";
import type { RequestOptions } from "./options.ts";
import type { ClientRequest } from "./request.ts";

/** A signature may cover the `Host` header, so the request keeps its spelling of the authority. */
function authorityFor(request: ClientRequest, target: RequestOptions): string {
  const authority = authorityOf(target);
  const header = String(request.getHeader("host"));
  const spellings = [authority, authority.endsWith(`:${target.port}`) ? authority : `${authority}:${target.port}`];
  if (spellings.some((spelling) => spelling.toLowerCase() === header.toLowerCase())) return header;
  const name = request.hasHeader("host") ? `A \`Host\` header other than ${authority}` : "A request without `Host`";
  throw unsupportedError(name, "the host sends the name that it connects to, so put that name in the URL");
}

export async function send(
  request: ClientRequest,
  target: RequestOptions,
  body: Buffer,
  signal: AbortSignal,
): Promise<Exchange> {
  if (request.method === "CONNECT" || request.hasHeader("upgrade")) {
    throw unsupportedError("A request for a tunnel or an `Upgrade`", "a handler has no sockets; use plain requests");
  }
  const coding = request.getHeader("transfer-encoding");
  if (coding !== undefined && String(coding).toLowerCase() !== "chunked") {
    throw unsupportedError(`\`Transfer-Encoding: ${coding}\``, "use `Content-Encoding`");
  }
  const length = request.getHeader("content-length");
  if (length !== undefined && Number(length) !== body.length) {
    const message = `The request's Content-Length is ${length}, but its body has ${body.length} bytes`;
    throw coded(new Error(message), "ERR_HTTP_CONTENT_LENGTH_MISMATCH");
  }
  const headers = Object.entries(request.getHeaders()).flatMap(([name, given]) => {
    const values = name === "cookie" ? [[given].flat().join("; ")] : [given].flat();
    return name === "expect" ? [] : values.flatMap((value) => [name, String(value).trim()]);
  });
  const { method, path } = request;
  const scheme = target.protocol === "https:" ? "https" : "http";
  const authority = authorityFor(request, target);
  // The path is not parsed as a URL, which would remove a ".." that may be part of an object's key.
  const url: RequestUrl = [`${scheme}://${authority}${path}`, scheme, "", authority, path];
  return exchange({ method, url, headers, body, signal, redirect: "manual", decode: false });
}
