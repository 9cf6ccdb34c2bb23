import promises from "./dns/promises.ts";

export { promises };
export default { promises };
