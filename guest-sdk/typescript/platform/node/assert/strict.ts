import { strict } from "../assert.ts";

export * from "../assert.ts";
export const { equal, notEqual, deepEqual, notDeepEqual } = strict;
export default strict;
