import * as zlib from "./zlib/exports.ts";

export * from "./zlib/exports.ts";

/** Older packages read zlib's constants from the module itself. */
const legacy = Object.entries(zlib.constants).filter(([name]) => !name.startsWith("BROTLI"));
export default { ...Object.fromEntries(legacy), ...zlib };
