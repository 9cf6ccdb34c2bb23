// The `require` that is left at run time, for each path that the build could not follow. It is bundled into a handler.

/** @type {(path: unknown, code: string) => Error} */
export function notFound(path, code) {
  const reason = "A handler has only the modules that were installed, and named literally, when it was built";
  return Object.assign(new Error(`Cannot find module '${path}'. ${reason}`), { code });
}

/** @type {(path: unknown) => never} */
function refuse(path) {
  throw notFound(path, "MODULE_NOT_FOUND");
}

export const unbundled = Object.assign((/** @type {unknown} */ path) => refuse(path), { resolve: refuse, cache: {} });
