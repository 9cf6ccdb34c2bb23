import { Console, console } from "./internal/console.ts";

export { Console };
export const { assert, clear, count, countReset, debug, dir, dirxml, error, info, log, table, trace, warn } = console;
export const { group, groupCollapsed, groupEnd, time, timeEnd, timeLog } = console;
export default console;
