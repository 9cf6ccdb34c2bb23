/** `url.parse`, `url.format` and `url.resolve`, which predate the URL standard and are more lenient. */

import { domainToAscii } from "stepwell:engine/web";
import * as querystring from "../querystring.ts";
import { checkString, coded } from "./errors.ts";

/** The schemes whose URLs always have `//`. */
const SLASHED = /^(https?|ftp|gopher|file|wss?):$/;

export class Url {
  protocol: string | null = null;
  slashes: boolean | null = null;
  auth: string | null = null;
  host: string | null = null;
  port: string | null = null;
  hostname: string | null = null;
  hash: string | null = null;
  search: string | null = null;
  query: string | querystring.Query | null = null;
  pathname: string | null = null;
  path: string | null = null;
  href: string | null = null;

  parse(text: string, parsesQuery?: boolean, slashesDenoteHost?: boolean): this {
    return Object.assign(this, parse(text, parsesQuery, slashesDenoteHost));
  }

  format(): string {
    return formatParts(this);
  }

  resolve(relative: string): string {
    return resolve(this.format(), relative);
  }
}

const percent = (character: string): string =>
  `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;

/** Splits `text` before the first match of `pattern`. */
function splitAt(text: string, pattern: RegExp): [string, string] {
  const at = text.search(pattern);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at)];
}

/** Fills in the credentials, host and port from the start of `text`, and returns the rest. */
function takeAuthority(url: Url, text: string, input: string): string {
  const [given, path] = splitAt(text, /[/?#]/);
  const authority = given.replace(/[\t\n\r]/g, "");
  const at = authority.lastIndexOf("@");
  if (at >= 0) url.auth = decodeURIComponent(authority.slice(0, at));
  const [hostAndPort, stray] = splitAt(authority.slice(at + 1), /[ "%';<>\\^`{|}]/);
  const [host, port] = splitAt(hostAndPort, /:\d*$/);
  const isIpv6 = host.startsWith("[") && host.endsWith("]");
  const [name, badPort] = isIpv6 ? [host, ""] : splitAt(host, /:/);
  const hostname = /^[ -~]*$/.test(name) ? name.toLowerCase() : domainToAscii(name);
  if (name && (!hostname || (!isIpv6 && /[[\]]/.test(name)))) {
    throw Object.assign(coded(new TypeError("Invalid URL"), "ERR_INVALID_URL"), { input });
  }
  url.port = port.slice(1) || null;
  url.host = url.port ? `${hostname}:${url.port}` : hostname;
  url.hostname = isIpv6 ? hostname.slice(1, -1) : hostname;
  const rest = (badPort && `/${badPort}`) + stray + path;
  return isIpv6 && !rest.startsWith("/") ? `/${rest}` : rest;
}

export function parse(text: string | Url, parsesQuery = false, slashesDenoteHost = false): Url {
  if (text instanceof Url) return text;
  checkString("url", text);
  const url = new Url();
  const [front, back] = splitAt(text.trim(), /[?#]/);
  let rest = front.replaceAll("\\", "/") + back;

  url.protocol = /^[a-z0-9.+-]+:/i.exec(rest)?.[0].toLowerCase() ?? null;
  rest = rest.slice(url.protocol?.length ?? 0);
  if (url.protocol !== "javascript:") {
    if (rest.startsWith("//") && (url.protocol || slashesDenoteHost || /^\/\/[^@/]+@[^@/]/.test(rest))) {
      url.slashes = true;
      rest = rest.slice(2);
    }
    if (url.slashes || (url.protocol && !SLASHED.test(url.protocol))) rest = takeAuthority(url, rest, text);
    // Node.js leaves a bare path as it is.
    const isBarePath = !url.protocol && !url.slashes && !slashesDenoteHost && /^\/[^#@\s]*$/.test(rest);
    if (!isBarePath) rest = rest.replace(/[\t\n\r "'<>\\^`{|}]/g, percent);
  }

  const [target, hash] = splitAt(rest, /#/);
  const [pathname, search] = splitAt(target, /\?/);
  url.hash = hash || null;
  url.search = search || null;
  url.query = parsesQuery ? querystring.parse(search.slice(1)) : search ? search.slice(1) : null;
  url.pathname = pathname || (url.hostname && SLASHED.test(url.protocol ?? "") ? "/" : null);
  url.path = (url.pathname ?? "") + search || null;
  url.href = formatParts(url);
  return url;
}

function startingWith(prefix: string, text: string | null | undefined): string {
  return !text || text.startsWith(prefix) ? (text ?? "") : prefix + text;
}

export function formatParts(url: Partial<Url>): string {
  const protocol = url.protocol ? url.protocol.replace(/:?$/, ":") : "";
  const name = url.hostname?.includes(":") && !url.hostname.startsWith("[") ? `[${url.hostname}]` : url.hostname;
  const host = url.host || (name ? name + (url.port ? `:${url.port}` : "") : "");
  const auth = host && url.auth ? `${encodeURIComponent(url.auth).replaceAll("%3A", ":")}@` : "";
  const hasAuthority = url.slashes || (SLASHED.test(protocol) && host);
  const pathname = (url.pathname ?? "").replace(/[#?]/g, percent);
  const search = url.search || startingWith("?", querystring.stringify(url.query));
  return [
    protocol,
    hasAuthority || protocol === "file:" ? "//" : "",
    auth,
    host,
    hasAuthority ? startingWith("/", pathname) : pathname,
    startingWith("?", search).replaceAll("#", "%23"),
    startingWith("#", url.hash),
  ].join("");
}

/** Removes `.` and `..`. Only a relative path keeps a `..` that goes above its start. */
function withoutDots(path: string): string {
  const isAbsolute = path.startsWith("/");
  const kept: string[] = [];
  const segments = path.slice(isAbsolute ? 1 : 0).split("/");
  for (const segment of segments) {
    if (segment === ".." && kept.length > 0 && kept.at(-1) !== "..") kept.pop();
    else if (segment !== "." && !(segment === ".." && isAbsolute)) kept.push(segment);
  }
  if (/^\.\.?$/.test(segments.at(-1) ?? "")) kept.push("");
  return (isAbsolute ? "/" : "") + kept.join("/");
}

/** Resolves a reference as RFC 3986 does, against a base that may itself be relative. */
export function resolve(from: string, to: string): string {
  const base = parse(from, false, true);
  const target = parse(to, false, true);
  if (target.protocol && target.protocol !== base.protocol) return target.format();
  const { search, hash } = target;
  if (target.slashes) {
    const pathname = target.pathname ? withoutDots(target.pathname) : SLASHED.test(base.protocol ?? "") ? "/" : "";
    const auth = target.auth ?? (target.host === base.host ? base.auth : null);
    return formatParts({ ...target, protocol: base.protocol, auth, pathname });
  }
  if (target.host) return target.format();
  if (!target.pathname) return formatParts({ ...base, search: search ?? base.search, hash });
  const basePath = base.pathname ?? (base.host ? "/" : "");
  const folder = target.pathname.startsWith("/") ? "" : basePath.slice(0, basePath.lastIndexOf("/") + 1);
  return formatParts({ ...base, pathname: withoutDots(folder + target.pathname), search, hash });
}
