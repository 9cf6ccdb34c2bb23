import * as crypto from "./crypto/exports.ts";

export * from "./crypto/exports.ts";
export default { ...crypto };
