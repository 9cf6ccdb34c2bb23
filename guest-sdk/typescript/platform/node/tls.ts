import { checkServerIdentity, TLSSocket } from "./internal/sockets.ts";

export { checkServerIdentity, TLSSocket };
export default { checkServerIdentity, TLSSocket };
