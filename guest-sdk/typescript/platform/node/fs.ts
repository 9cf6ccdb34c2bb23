import { nextTick } from "../../src/loop.ts";
import promises from "./fs/promises.ts";
import { checkFunction } from "./internal/errors.ts";
import { constants, noSuchFile, type Probe } from "./internal/missing-files.ts";
import { fsync, fsyncSync, write, writeSync } from "./internal/standard-files.ts";

function callingBack(name: Probe): (path: unknown, ...rest: unknown[]) => void {
  return (path, ...rest) => {
    const callback = rest.at(-1) as (error: Error) => void;
    checkFunction("callback", callback);
    const error = noSuchFile(name, path);
    nextTick(() => callback(error));
  };
}

function throwing(name: Probe): (path: unknown, options?: { throwIfNoEntry?: boolean }) => undefined {
  return (path, options) => {
    if (!name.endsWith("stat") || options?.throwIfNoEntry !== false) throw noSuchFile(`${name}Sync`, path);
  };
}

export { constants, fsync, fsyncSync, promises, write, writeSync };
export const existsSync = (): boolean => false;
export const exists = Object.assign(
  (_: unknown, callback: (found: boolean) => void) => nextTick(() => callback(false)),
  {
    [Symbol.for("nodejs.util.promisify.custom")]: async (): Promise<boolean> => false,
  },
);
export const access = callingBack("access");
export const accessSync = throwing("access");
export const lstat = callingBack("lstat");
export const lstatSync = throwing("lstat");
export const readdir = callingBack("readdir");
export const readdirSync = throwing("readdir");
export const readFile = callingBack("readFile");
export const readFileSync = throwing("readFile");
export const readlink = callingBack("readlink");
export const readlinkSync = throwing("readlink");
export const realpath = Object.assign(callingBack("realpath"), { native: callingBack("realpath") });
export const realpathSync = Object.assign(throwing("realpath"), { native: throwing("realpath") });
export const stat = callingBack("stat");
export const statSync = throwing("stat");

export default {
  ...{ constants, promises, exists, existsSync, access, accessSync, lstat, lstatSync, readdir, readdirSync },
  ...{ readFile, readFileSync, readlink, readlinkSync, realpath, realpathSync, stat, statSync },
  ...{ fsync, fsyncSync, write, writeSync },
};
