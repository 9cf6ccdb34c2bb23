/** The token and the namespace that every request carries, and what the token may do. */

import { Signal } from "./signal.ts";
import type { Identity } from "./types.ts";

/** Hosts under different prefixes share the browser's storage, and must not be sent each other's tokens. */
const TOKEN_KEY = `stepwell-token${location.pathname.slice(0, -1)}`;
const LADDER = ["read", "send", "operate", "admin"];

/** `host` is for what spans all namespaces. `versions` is to see them, and `deploy` is to switch between them. */
export type Right = "read" | "send" | "operate" | "admin" | "versions" | "deploy" | "host";

export const token = new Signal(localStorage.getItem(TOKEN_KEY) ?? "");
/** Whether the host has refused that token, or the lack of one. */
export const isRefused = new Signal(false);
token.subscribe(() => isRefused.set(false));
// The event comes from the browser's other tabs, so signing out in one locks them all.
addEventListener("storage", () => token.set(localStorage.getItem(TOKEN_KEY) ?? ""));

/** It never changes once it is known, so no action can go to a namespace that the page does not show. */
export let namespace = new URLSearchParams(location.search).get("namespace") ?? "";
let role: Identity["role"] = "work";

export function keepToken(value: string): void {
  if (value) localStorage.setItem(TOKEN_KEY, value);
  else localStorage.removeItem(TOKEN_KEY);
  token.set(value);
  // The same token may be right by now, if the host had been started with another.
  isRefused.set(false);
}

/** Takes on who the host says that the token is. */
export function adopt(identity: Identity): void {
  role = identity.role;
  namespace ||= identity.namespace ?? "default";
  // Another person's token would pick its own namespace, so a link that is copied has to name this one.
  if (identity.name !== null && !new URLSearchParams(location.search).get("namespace"))
    history.replaceState(null, "", inNamespace(namespace, location.hash));
}

export function inNamespace(name: string, hash: string): string {
  return `${location.pathname}?${new URLSearchParams({ namespace: name })}${hash}`;
}

/** The host decides. This only keeps the page from offering what the host would refuse. */
export function may(right: Right): boolean {
  if (role === null) return true;
  if (right === "host") return false;
  if (right === "versions") return role === "deploy" || may("read");
  if (right === "deploy") return role === "deploy" || may("operate");
  return LADDER.indexOf(role) >= LADDER.indexOf(right);
}
