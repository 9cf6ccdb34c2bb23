/** Packages probe for optional files, such as `.env`. So `fs` fails the way that it does for a file that is missing. */

import { unsupportedError } from "../unsupported.ts";

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, O_RDONLY: 0, O_WRONLY: 1, O_RDWR: 2 };

/** The functions that only look at a path. Those that would change something fail with `ERR_UNSUPPORTED`. */
export type Probe = "access" | "lstat" | "readdir" | "readFile" | "readlink" | "realpath" | "stat";

export function noSuchFile(name: string, path: unknown): Error {
  const error = unsupportedError(`fs.${name}("${path}")`);
  return Object.assign(error, { code: "ENOENT", errno: -2, syscall: name, path });
}
