/** A call that was refused, or got no answer. */
export class StepwellError extends Error {
  override readonly name = "StepwellError";
  /** One of the API's codes, or `unreachable` if no host gave the answer. */
  readonly code: string;
  /** That of the HTTP reply, if there was one. */
  readonly status: number | undefined;

  constructor(code: string, message: string, status?: number, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.status = status;
  }
}
