/** The worker that the workloads with calls use, on the client's own library. */

import { worker } from "../../clients/typescript/src/index.ts";

await worker({
  concurrency: 64,
  tasks: {
    add: (number: number) => number + 1,
    /** All processes share this clock. */
    clock: () => Number(process.hrtime.bigint()) / 1e9,
  },
}).run();
