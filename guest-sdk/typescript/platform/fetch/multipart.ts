/** Writes and reads the bodies of forms. */

import { randomBytes } from "stepwell:engine";
import { decodeLatin1, decodeUtf8, encodeUtf8, parseForm } from "stepwell:engine/web";
import { bytesOf, File } from "../web/blob.ts";
import { type Bytes, concat, textOf } from "../web/bytes.ts";
import { FormData, type FormValue } from "../web/form-data.ts";

const withCrlf = (text: string): string => text.replace(/\r\n?|\n/g, "\r\n");
const quoted = (text: string): string => `"${text.replace(/[\n\r"]/g, encodeURIComponent)}"`;

export function encodeForm(form: FormData): { source: Bytes; type: string } {
  const boundary = `----stepwell-${randomBytes(16).toHex()}`;
  const pieces: Uint8Array[] = [];
  form.forEach((value: FormValue, name: string) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(withCrlf(name))}`;
    if (typeof value === "string") {
      pieces.push(encodeUtf8(`${head}\r\n\r\n${withCrlf(value)}\r\n`));
    } else {
      const type = `Content-Type: ${value.type || "application/octet-stream"}`;
      pieces.push(encodeUtf8(`${head}; filename=${quoted(value.name)}\r\n${type}\r\n\r\n`), bytesOf(value));
      pieces.push(encodeUtf8("\r\n"));
    }
  });
  pieces.push(encodeUtf8(`--${boundary}--\r\n`));
  return { source: concat(pieces), type: `multipart/form-data; boundary=${boundary}` };
}

/** Returns a parameter of a header's value, such as `name` in `form-data; name="a"`. */
function parameter(header: string, wanted: string): string | undefined {
  for (const [, name, inQuotes, bare] of header.matchAll(/;\s*([^=;\s]+)=(?:"([^"]*)"|([^;\s]*))/g)) {
    if (name?.toLowerCase() === wanted) return (inQuotes ?? bare)?.replace(/%0A|%0D|%22/gi, decodeURIComponent);
  }
  return undefined;
}

export function decodeForm(bytes: Bytes, type: string): FormData {
  const form = new FormData();
  if (/^application\/x-www-form-urlencoded\s*(;|$)/i.test(type)) {
    for (const [name, value] of parseForm(textOf(bytes))) form.append(name, value);
    return form;
  }
  const boundary = /^multipart\/form-data\s*;/i.test(type) && parameter(type, "boundary");
  if (!boundary) throw new TypeError(`the body is not a form, since its Content-Type is "${type}"`);

  // One character for each byte, so that the engine's own search finds the bytes' offsets.
  const text = decodeLatin1(bytes);
  const find = (wanted: string, from: number): number => {
    const at = text.indexOf(wanted, from);
    if (at < 0) throw new TypeError("the body is not a whole multipart form");
    return at;
  };
  let at = find(`--${boundary}`, 0) + `--${boundary}`.length;
  while (!text.startsWith("--", at)) {
    const headEnd = find("\r\n\r\n", at);
    const end = find(`\r\n--${boundary}`, headEnd + 2);
    addPart(form, decodeUtf8(bytes.subarray(at, headEnd)), bytes.subarray(headEnd + 4, end));
    at = end + `\r\n--${boundary}`.length;
  }
  return form;
}

function addPart(form: FormData, head: string, content: Bytes): void {
  const disposition = /^content-disposition:(.*)$/im.exec(head)?.[1] ?? "";
  const name = parameter(disposition, "name");
  if (name === undefined) throw new TypeError("a part of the multipart form has no name");
  const filename = parameter(disposition, "filename");
  const type = /^content-type:(.*)$/im.exec(head)?.[1]?.trim() ?? "text/plain";
  form.append(name, filename === undefined ? decodeUtf8(content) : new File([content], filename, { type }));
}
