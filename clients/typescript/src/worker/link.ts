/** A worker's requests, and what their failures mean. */

import { backoff, type Connection } from "../connection.ts";
import { StepwellError } from "../errors.ts";
import { decode } from "../json.ts";

export class Link {
  #isAway = false;

  constructor(
    readonly connection: Connection,
    readonly log: (message: string) => void,
    /** Hears that the token is refused, after which no request can succeed. */
    private readonly onDenied: (error: StepwellError) => void,
  ) {}

  /** Tries once. A reply without a body gives `undefined`. */
  async post<T>(path: string, body: string, limitMs?: number): Promise<T> {
    try {
      const text = await this.connection.post(path, body, limitMs);
      return (text === "" ? undefined : decode(text)) as T;
    } catch (error) {
      if (isDenial(error)) this.onDenied(error);
      throw error;
    }
  }

  /** Tries until the host accepts or refuses. If `signal` fires first, it gives `undefined`, but lets a try finish. */
  async insist<T>(
    path: string,
    body: string,
    signal: AbortSignal,
    isFinal: (error: unknown) => boolean = () => false,
  ): Promise<{ reply: T } | undefined> {
    for (const pause = backoff(); !signal.aborted; ) {
      try {
        const reply = await this.post<T>(path, body);
        if (this.#isAway) this.log("the host answers again");
        this.#isAway = false;
        return { reply };
      } catch (error) {
        if (isDenial(error) || isRefusal(error) || isFinal(error)) throw error;
        if (!this.#isAway) this.log(`${(error as Error).message}. The worker keeps trying`);
        this.#isAway = true;
        await pause(error as StepwellError, signal);
      }
    }
    return undefined;
  }
}

function isDenial(error: unknown): error is StepwellError & { status: 401 | 403 } {
  return error instanceof StepwellError && (error.status === 401 || error.status === 403);
}

/** Whether the same request would be refused again. A proxy's refusal may pass, unless it is about the size. */
export function isRefusal(error: unknown): error is StepwellError {
  if (!(error instanceof StepwellError) || isDenial(error)) return false;
  const { code, status = 500 } = error;
  return status === 413 || (code !== "unreachable" && status < 500 && status !== 408 && status !== 429);
}
