import type { Context } from "./context.ts";

/** What a project's entry exports as its default. */
export class Handler<Input = never, Output = unknown> {
  constructor(readonly code: (ctx: Context, input: Input) => Output | Promise<Output>) {}
}

/** A `Failure` that `code` throws ends the run. Any other exception blocks it, which keeps it for fixed code. */
export function handler<Input = unknown, Output = unknown>(
  code: (ctx: Context, input: Input) => Output | Promise<Output>,
): Handler<Input, Output> {
  return new Handler(code);
}
