import { currentFrame, enterFrame, type Frame, type Owner, runInFrame } from "../../src/frame.ts";
import { checkFunction } from "./internal/errors.ts";

type Work = (this: unknown, ...values: unknown[]) => unknown;

/** Only the stores change. The code still belongs to the body, or the handler code, that calls it. */
function withStores(stores: Frame["stores"]): Frame {
  return { ...currentFrame(), stores };
}

export class AsyncLocalStorage<T> {
  /** `disable` replaces the key, which hides the values in every frame. */
  #sharedKey = {};
  /** Replay skips bodies, so a body that calls `disable` replaces the key only for itself. */
  readonly #bodyKeys = new WeakMap<Owner, object>();
  readonly #defaultValue: T | undefined;
  readonly name: string;

  constructor(options?: { defaultValue?: T; name?: string }) {
    this.#defaultValue = options?.defaultValue;
    this.name = options?.name ?? "";
  }

  static bind(work: Work): Work {
    return AsyncResource.bind(work);
  }

  static snapshot(): Work {
    return AsyncResource.bind((work, ...values) => (work as Work)(...values));
  }

  getStore(): T | undefined {
    const { stores } = currentFrame();
    return stores?.has(this.#key) ? (stores.get(this.#key) as T) : this.#defaultValue;
  }

  run(store: T | undefined, work: Work, ...values: unknown[]): unknown {
    return runInFrame(this.#frameWith(store), () => work(...values));
  }

  exit(work: Work, ...values: unknown[]): unknown {
    return this.run(undefined, work, ...values);
  }

  enterWith(store: T): void {
    enterFrame(this.#frameWith(store));
  }

  disable(): void {
    const { owner } = currentFrame();
    if (owner) this.#bodyKeys.set(owner, {});
    else this.#sharedKey = {};
  }

  get #key(): object {
    const { owner } = currentFrame();
    return (owner && this.#bodyKeys.get(owner)) ?? this.#sharedKey;
  }

  #frameWith(store: T | undefined): Frame {
    return withStores(new Map(currentFrame().stores).set(this.#key, store));
  }
}

export class AsyncResource {
  readonly #stores = currentFrame().stores;

  static bind(work: Work, _type?: string, self?: unknown): Work {
    return new AsyncResource().bind(work, self);
  }

  runInAsyncScope(work: Work, self?: unknown, ...values: unknown[]): unknown {
    return runInFrame(withStores(this.#stores), () => work.apply(self, values));
  }

  bind(work: Work, self?: unknown): Work {
    checkFunction("fn", work);
    const resource = this;
    function bound(this: unknown, ...values: unknown[]): unknown {
      return resource.runInAsyncScope(work, self ?? this, ...values);
    }
    return Object.defineProperty(bound, "length", { value: work.length });
  }

  /** There are no hooks to tell. */
  emitDestroy(): this {
    return this;
  }
}

export default { AsyncLocalStorage, AsyncResource };
