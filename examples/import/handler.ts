// Imports rows in batches. Each batch is a child run, so it retries by itself, and one that fails spoils no other.
//
//   stepwell run examples/import --input '{"rows": 1000, "unreadable": [250]}'

import { type Context, Failure, handler } from "@stepwell/sdk";

interface Job {
  rows: number;
  /** Set for a batch. */
  first?: number;
  /** Rows that fail, to show what then happens. */
  unreadable?: number[];
}

const BATCH_ROWS = 100;
const BATCHES_AT_ONCE = 4;

export default handler(
  (ctx, job: Job): Promise<unknown> => (job.first === undefined ? fanOut(ctx, job) : load(ctx, job.first, job)),
);

async function fanOut(ctx: Context, job: Job): Promise<{ imported: number; failures: string[] }> {
  const firsts = Array.from({ length: Math.ceil(job.rows / BATCH_ROWS) }, (_, batch) => batch * BATCH_ROWS);
  const report = { imported: 0, failures: [] as string[] };
  let done = 0;
  await ctx.map(firsts, BATCHES_AT_ONCE, async (first) => {
    const batch = { ...job, first, rows: Math.min(BATCH_ROWS, job.rows - first) };
    try {
      const rows = await ctx.child<number>(ctx.info().handler, batch, { name: "batch" });
      report.imported += rows;
    } catch (error) {
      if (!(error instanceof Failure) || error.code === "cancelled") throw error;
      report.failures.push(error.message);
    }
    ctx.reportProgress("batches", ++done, firsts.length);
  });
  return report;
}

function load(ctx: Context, first: number, { rows, unreadable = [] }: Job): Promise<number> {
  return ctx.step("load", (attempt) => {
    const bad = unreadable.find((row) => first <= row && row < first + rows);
    if (bad !== undefined) throw new Failure("unreadable", `row ${bad} cannot be read`);
    attempt.reportUsage("rows", rows);
    return rows;
  });
}
