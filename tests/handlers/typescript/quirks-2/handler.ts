// The handler `quirks`, built in edition 2, since the build settles some of what TypeScript does.

export { default } from "../quirks/handler.ts";
