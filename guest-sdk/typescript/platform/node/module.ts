/** The builder adds `createRequire`, since only it can bundle what that asks for. */

export const builtinModules: string[] = (
  "assert assert/strict async_hooks buffer child_process cluster console constants crypto dgram " +
  "diagnostics_channel dns dns/promises domain events fs fs/promises http http2 https inspector " +
  "inspector/promises module net os path path/posix path/win32 perf_hooks process punycode querystring readline " +
  "readline/promises repl stream stream/consumers stream/promises stream/web string_decoder sys timers " +
  "timers/promises tls trace_events tty url util util/types v8 vm wasi worker_threads zlib"
).split(" ");

export const isBuiltin = (name: string): boolean => builtinModules.includes(name.replace(/^node:/, ""));

export default { builtinModules, isBuiltin };
