// `js-runtime/web` implements this.

declare module "stepwell:engine/web" {
  export type UrlParts = [
    href: string,
    protocol: string,
    username: string,
    password: string,
    host: string,
    hostname: string,
    port: string,
    pathname: string,
    search: string,
    hash: string,
  ];
  /** `target` is the path with the query. */
  export type RequestUrl = [href: string, scheme: string, credentials: string, authority: string, target: string];

  export function parseUrl(text: string, base?: string): UrlParts | undefined;
  export function changeUrl(href: string, part: string, value: string): UrlParts | undefined;
  export function originOf(href: string): string;
  export function parseRequestUrl(text: string): RequestUrl | undefined;
  export function parseForm(text: string): [string, string][];
  export function encodeFormText(text: string): string;
  /** These two return an empty string for an invalid domain. */
  export function domainToAscii(domain: string): string;
  export function domainToUnicode(domain: string): string;

  export function encodeUtf8(text: string): Uint8Array<ArrayBuffer>;
  /** Encodes as many whole characters as fit. */
  export function encodeUtf8Prefix(text: string, mostBytes: number): Uint8Array<ArrayBuffer>;
  export function utf8Length(text: string): number;
  /** Keeps a byte order mark, and replaces invalid bytes. */
  export function decodeUtf8(bytes: Uint8Array): string;
  export function decodeLatin1(bytes: Uint8Array): string;
  export function encodingName(label: string): string | undefined;
  /** The decoder returns nothing for invalid bytes if `isFatal`. After those, and after `isLast`, it starts afresh. */
  export function createDecoder(
    label: string,
    isFatal: boolean,
    keepsBom: boolean,
  ): (bytes: Uint8Array, isLast: boolean) => string | undefined;
}
