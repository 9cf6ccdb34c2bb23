import { constants, noSuchFile, type Probe } from "../internal/missing-files.ts";
import { unsupportedMembers } from "../unsupported.ts";

function rejecting(name: Probe): (path: unknown) => Promise<never> {
  return (path) => Promise.reject(noSuchFile(name, path));
}

export { constants };
export const access = rejecting("access");
export const lstat = rejecting("lstat");
export const readdir = rejecting("readdir");
export const readFile = rejecting("readFile");
export const readlink = rejecting("readlink");
export const realpath = rejecting("realpath");
export const stat = rejecting("stat");

const OTHERS =
  "appendFile chmod chown copyFile cp lchmod lchown link lutimes mkdir mkdtemp open opendir rename rm rmdir statfs " +
  "symlink truncate unlink utimes watch writeFile";

export default {
  ...unsupportedMembers("fs/promises", OTHERS),
  ...{ constants, access, lstat, readdir, readFile, readlink, realpath, stat },
};
