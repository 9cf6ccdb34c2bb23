import { domainToAscii as domainToASCII, domainToUnicode } from "stepwell:engine/web";
import { checkString, coded, invalidType } from "./internal/errors.ts";
import { formatParts, parse, resolve, Url } from "./internal/legacy-url.ts";
import { resolve as resolvePath } from "./path.ts";

export { domainToASCII, domainToUnicode, parse, resolve, Url };
export const { URL, URLSearchParams } = globalThis;

type FormatOptions = Partial<Record<"auth" | "fragment" | "search" | "unicode", boolean>>;

export function format(url: string | URL | Partial<Url>, options: FormatOptions = {}): string {
  if (typeof url === "string") return parse(url).format();
  if (typeof url !== "object" || url === null) throw invalidType("urlObject", "of type object or string", url);
  if (!(url instanceof URL)) return formatParts(url);
  const { auth = true, fragment = true, search = true, unicode = false } = options;
  const copy = new URL(url.href);
  if (!auth) Object.assign(copy, { username: "", password: "" });
  if (!fragment) copy.hash = "";
  if (!search) copy.search = "";
  return unicode ? copy.href.replace(copy.hostname, domainToUnicode(copy.hostname)) : copy.href;
}

export function fileURLToPath(given: string | URL): string {
  const url = typeof given === "string" ? new URL(given) : given;
  if (!(url instanceof URL)) throw invalidType("path", "of type string or an instance of URL", given);
  if (url.protocol !== "file:") throw coded(new TypeError("The URL must be of scheme file"), "ERR_INVALID_URL_SCHEME");
  if (url.hostname) throw coded(new TypeError("File URL host must be empty"), "ERR_INVALID_FILE_URL_HOST");
  if (/%2f/i.test(url.pathname)) {
    throw coded(new TypeError("File URL path must not include encoded / characters"), "ERR_INVALID_FILE_URL_PATH");
  }
  return decodeURIComponent(url.pathname);
}

export function pathToFileURL(path: string): URL {
  checkString("path", path);
  const absolute = resolvePath(path).replace(/\/?$/, (slash) => (path.endsWith("/") ? "/" : slash));
  return new URL(`file://${absolute.replace(/[%\\\s?#]/g, encodeURIComponent)}`);
}

export function urlToHttpOptions(url: URL): Record<string, unknown> {
  const { protocol, hostname, hash, search, pathname, href, port, username, password } = url;
  return {
    ...url,
    ...{ protocol, hostname: hostname.replace(/^\[|\]$/g, ""), hash, search, pathname, path: pathname + search, href },
    ...(port && { port: Number(port) }),
    ...((username || password) && { auth: `${decodeURIComponent(username)}:${decodeURIComponent(password)}` }),
  };
}

export default {
  ...{ URL, URLSearchParams, Url, parse, format, resolve },
  ...{ domainToASCII, domainToUnicode, fileURLToPath, pathToFileURL, urlToHttpOptions },
};
