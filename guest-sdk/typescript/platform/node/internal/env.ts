/** `process.env`: the version's config, under whatever the program has written to it. */

import { config, configKeys } from "stepwell:task/context@1.0.0";
import { hintAtBuild, isBuilding, refuseBuild } from "../../../src/building.ts";
import { currentFrame } from "../../../src/frame.ts";
import { INSPECT } from "../../globals.ts";
import { settings } from "../../settings.ts";

/** A key that was deleted has the value `undefined`. */
type Writes = Map<string, string | undefined>;

const handlerWrites: Writes = new Map();
/** Replay skips bodies, so handler code must not see what they wrote. */
const bodyWrites: Writes = new Map();

/** The first is where the running code writes. */
function visibleWrites(): [Writes, ...Writes[]] {
  return currentFrame().owner ? [bodyWrites, handlerWrites] : [handlerWrites];
}

const writesWith = (key: string): Writes | undefined => visibleWrites().find((writes) => writes.has(key));
const isUnreadable = (key: string): boolean =>
  isBuilding() && key !== "NODE_ENV" && !writesWith(key) && settings.configKeys.includes(key);

function read(key: string): string | undefined {
  if (isUnreadable(key)) {
    refuseBuild(
      `top-level code reads process.env.${key}, but it runs during the build, and the config is set at deploy; ` +
        "read it inside the handler or a step",
    );
  }
  const writes = writesWith(key);
  if (writes) return writes.get(key);
  if (!isBuilding()) return config(key.toWellFormed());
  // Packages choose their development build by this one as they load, where a project cannot help it.
  if (key === "NODE_ENV") return settings.nodeEnv ?? undefined;
  if (/KEY|TOKEN|SECRET|PASSWORD/.test(key)) {
    hintAtBuild(
      `process.env.${key} is not set during the build. Keep a key as a secret, and give its client "{{secret:NAME}}".`,
    );
  }
  return undefined;
}

function has(key: string | symbol): key is string {
  return typeof key === "string" && (isUnreadable(key) || read(key) !== undefined);
}

function write(key: string | symbol, value: string | undefined): boolean {
  const name = `${key as string}`;
  // What a body wrote earlier must not hide a later write of handler code.
  bodyWrites.delete(name);
  visibleWrites()[0].set(name, value);
  return true;
}

function keys(): string[] {
  const written = visibleWrites().flatMap((writes) => [...writes.keys()]);
  return [...new Set([...(isBuilding() ? settings.configKeys : configKeys()), ...written])].filter(has);
}

export const env: Record<string, string | undefined> = new Proxy(
  {},
  {
    get(target, key) {
      if (key === INSPECT) return () => ({ ...env });
      return (typeof key === "string" ? read(key) : undefined) ?? Reflect.get(target, key);
    },
    set: (_, key, value) => write(key, `${value}`),
    defineProperty: (_, key, { value }) => write(key, `${value}`),
    deleteProperty: (_, key) => typeof key === "symbol" || write(key, undefined),
    has: (target, key) => has(key) || key in target,
    ownKeys: keys,
    getOwnPropertyDescriptor(_, key) {
      if (!has(key)) return undefined;
      // Listing the keys asks for their descriptors, and must not count as reading their values.
      const access = isUnreadable(key) ? { get: () => read(key) } : { value: read(key), writable: true };
      return { ...access, enumerable: true, configurable: true };
    },
    // A frozen target could no longer list the keys.
    preventExtensions: () => false,
  },
);
