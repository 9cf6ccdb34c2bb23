import { Socket } from "./internal/sockets.ts";

export { Socket };

export function isIPv4(text: unknown): boolean {
  const parts = `${text}`.split(".");
  return parts.length === 4 && parts.every((part) => /^(0|[1-9]\d{0,2})$/.test(part) && Number(part) < 256);
}

export function isIPv6(text: unknown): boolean {
  const address = /^([0-9a-f:.]+)(%[\w.:-]+)?$/i.exec(`${text}`)?.[1];
  return address !== undefined && URL.canParse(`http://[${address}]`);
}

export const isIP = (text: unknown): number => (isIPv4(text) ? 4 : isIPv6(text) ? 6 : 0);

export default { Socket, isIP, isIPv4, isIPv6 };
