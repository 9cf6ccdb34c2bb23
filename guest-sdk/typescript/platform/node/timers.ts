import { clearImmediate, clearTimeout, setImmediate, setInterval, setTimeout } from "../../src/timers.ts";
import promises from "./timers/promises.ts";

export const clearInterval = clearTimeout;
export { clearImmediate, clearTimeout, promises, setImmediate, setInterval, setTimeout };

export default { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate, clearImmediate, promises };
