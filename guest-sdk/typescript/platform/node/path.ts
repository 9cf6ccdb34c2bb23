import ported from "path-browserify";
import { unsupportedMembers } from "./unsupported.ts";

export const { basename, dirname, extname, isAbsolute, join, normalize, parse, relative, resolve } = ported;
export const sep = "/";
export const delimiter = ":";
export const toNamespacedPath = (path: string): string => path;

/** The package predates the rule that `ext` gets a dot if it has none. */
export function format(parts: { ext?: string }): string {
  return ported.format(parts?.ext && !parts.ext.startsWith(".") ? { ...parts, ext: `.${parts.ext}` } : parts);
}

export const win32 = {
  ...unsupportedMembers(
    "path.win32",
    "basename dirname extname format isAbsolute join normalize parse relative resolve",
  ),
  sep: "\\",
  delimiter: ";",
};

export const posix = {
  ...{ basename, dirname, extname, format, isAbsolute, join, normalize, parse, relative, resolve },
  ...{ delimiter, sep, toNamespacedPath, win32 },
};
Object.assign(posix, { posix });

export default posix;
