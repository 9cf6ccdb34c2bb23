/** Installs the web's APIs, except for `fetch`, cryptography and compression. */

import { URLPattern } from "urlpattern-polyfill/urlpattern";
import * as timers from "../../src/timers.ts";
import { install, installClasses } from "../globals.ts";
import { unsupported } from "../node/unsupported.ts";
import { settings } from "../settings.ts";
import { AbortController, AbortSignal } from "./abort.ts";
import { Blob, File } from "./blob.ts";
import { structuredClone } from "./clone.ts";
import { TextDecoder, TextDecoderStream, TextEncoder, TextEncoderStream } from "./encoding.ts";
import { CustomEvent, ErrorEvent, Event, EventTarget, MessageEvent, PromiseRejectionEvent } from "./events.ts";
import { FormData } from "./form-data.ts";
import { MessageChannel, MessagePort } from "./messages.ts";
import { Performance, performance } from "./performance.ts";
import { streamClasses } from "./streams.ts";
import { queueMicrotask, reportError } from "./uncaught.ts";
import { URL, URLSearchParams } from "./url.ts";

installClasses({
  ...streamClasses,
  AbortController,
  AbortSignal,
  Blob,
  CustomEvent,
  ErrorEvent,
  Event,
  EventTarget,
  File,
  FormData,
  MessageChannel,
  MessageEvent,
  MessagePort,
  Performance,
  PromiseRejectionEvent,
  TextDecoder,
  TextDecoderStream,
  TextEncoder,
  TextEncoderStream,
  URL,
  URLPattern,
  URLSearchParams,
});

// Some clients, such as Supabase's, refuse to start unless this exists, although they may never open one.
if (settings.edition > 1) {
  install({ WebSocket: unsupported("WebSocket", "use the service's HTTP API, or a hook for what it sends") });
}

// Release 1's global object took listeners, although only the program itself could send it an event.
if (settings.edition === 1) {
  const target = new EventTarget();
  const methods = ["addEventListener", "removeEventListener", "dispatchEvent"] as const;
  install(Object.fromEntries(methods.map((name) => [name, target[name].bind(target)])));
}

/** Edition 1 knows a timer by its number, and minds a callback that is no function only if the timer fires. */
function asInEdition(start: typeof timers.setTimeout): unknown {
  if (settings.edition > 1) return start;
  return (...[callback, ...rest]: Parameters<typeof start>) =>
    Number(start((...values) => callback(...values), ...rest));
}

install({
  self: globalThis,
  navigator: { userAgent: "Stepwell" },
  performance,
  queueMicrotask,
  reportError,
  structuredClone,
  setTimeout: asInEdition(timers.setTimeout),
  setInterval: asInEdition(timers.setInterval),
  setImmediate: timers.setImmediate,
  clearTimeout: timers.clearTimeout,
  clearInterval: timers.clearTimeout,
  clearImmediate: timers.clearImmediate,
});
