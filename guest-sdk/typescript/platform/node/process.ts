/** Every fact about the process is a constant, since a replay may be on another machine. */

import { write } from "stepwell:engine";
import EventEmitter from "events/events.js";
import { nextTick as addTick } from "../../src/loop.ts";
import { asBuffer, Buffer } from "./internal/buffer-class.ts";
import { env } from "./internal/env.ts";
import { checkFunction } from "./internal/errors.ts";
import { unsupportedMembers } from "./unsupported.ts";

type Warning = Error & { code?: string | undefined; detail?: string | undefined };

/** Packages choose their code by this number. The engine has all of that version's syntax. */
const NODE_VERSION = "22.0.0";

/** Has what `pipe` and loggers use of a stream. A real one would put `node:stream` in every bundle. */
class Output extends EventEmitter {
  readonly writable = true;
  readonly isTTY = undefined;

  constructor(readonly fd: 1 | 2) {
    super();
  }

  write(chunk: string | Uint8Array, encoding?: string | (() => void), done?: () => void): boolean {
    const decoded = typeof chunk === "string" && typeof encoding === "string" ? Buffer.from(chunk, encoding) : chunk;
    write(this.fd, typeof decoded === "string" ? decoded : asBuffer(decoded).toString());
    const callback = typeof encoding === "function" ? encoding : done;
    if (callback) addTick(callback);
    return true;
  }

  end(chunk?: string | Uint8Array): this {
    if (chunk) this.write(chunk);
    return this;
  }
}

export { env };
export const stdout = new Output(1);
export const stderr = new Output(2);
export const stdin = unsupportedMembers("process.stdin", "on once pipe read resume setEncoding");
export const title = "stepwell";
export const version = `v${NODE_VERSION}`;
export const versions = { node: NODE_VERSION };
export const release = { name: "node" };
export const features = {};
export const platform = "linux";
export const arch = "wasm32";
export const pid = 1;
export const ppid = 0;
export const argv0 = "node";
export const argv = ["node", "/handler"];
export const execArgv: string[] = [];
export const execPath = "node";
export const cwd = (): string => "/";
export const uptime = (): number => performance.now() / 1000;

export function nextTick(callback: (...values: unknown[]) => void, ...values: unknown[]): void {
  checkFunction("callback", callback);
  addTick(() => callback(...values));
}

export function hrtime([seconds, nanos]: [number, number] = [0, 0]): [number, number] {
  const passed = hrtime.bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanos);
  return [Number(passed / 1_000_000_000n), Number(passed % 1_000_000_000n)];
}
hrtime.bigint = (): bigint => BigInt(Math.round(performance.now() * 1e6));

export function emitWarning(given: string | Error, kind?: string | Partial<Warning & { type: string }>, code?: string) {
  const options = typeof kind === "object" ? kind : { type: typeof kind === "string" ? kind : undefined, code };
  const warning: Warning = typeof given === "string" ? new Error(given) : given;
  if (typeof given === "string") warning.name = options?.type ?? "Warning";
  if (typeof options?.code === "string") warning.code = options.code;
  const detail = options && "detail" in options ? `\n${options.detail}` : "";
  addTick(() => {
    write(2, `${warning.code ? `[${warning.code}] ` : ""}${warning.name}: ${warning.message}${detail}\n`);
    process.emit("warning", warning);
  });
}

const refused = unsupportedMembers("process", "abort chdir cpuUsage exit kill memoryUsage resourceUsage");
export const { abort, chdir, cpuUsage, exit, kill, memoryUsage, resourceUsage } = refused;

const process = Object.assign(new EventEmitter(), refused, {
  ...{ env, stdin, stdout, stderr, title, version, versions, release, features, platform, arch, pid, ppid },
  ...{ argv, argv0, execArgv, execPath, cwd, uptime, nextTick, hrtime, emitWarning },
});
Object.defineProperty(process, Symbol.toStringTag, { value: "process" });

export default process;
