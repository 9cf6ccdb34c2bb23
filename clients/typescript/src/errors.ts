/** A call that was refused, or got no answer. */
export class StepwellError extends Error {
  override readonly name = "StepwellError";
  /** One of the API's codes, the handler's if it has `refused`, or `unreachable` if no host gave the answer. */
  readonly code: string;
  /** That of the HTTP reply, if there was one. */
  readonly status: number | undefined;
  /** Whether a handler has refused an ask. The code, the message and the details are then the handler's. */
  readonly refused: boolean;
  readonly details: unknown;

  constructor(
    code: string,
    message: string,
    status?: number,
    options?: ErrorOptions & { refused?: boolean; details?: unknown },
  ) {
    super(message, options);
    this.code = code;
    this.status = status;
    this.refused = options?.refused ?? false;
    this.details = options?.details;
  }
}
