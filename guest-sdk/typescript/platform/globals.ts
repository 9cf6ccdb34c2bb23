/** Defines globals, and the class names that `Object.prototype.toString` shows. */

/** As in Node.js, each can be replaced or deleted. */
export function install(globals: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}

/**
 * Installs classes under their standard names, which the bundler may have changed. An instance shows that name as its
 * tag, by which the SDK knows that it has no JSON form. As in the web's standards, `for…in` sees their members.
 */
export function installClasses(classes: Record<string, { prototype: object }>): void {
  for (const [name, value] of Object.entries(classes)) {
    Object.defineProperty(value, "name", { value: name, configurable: true });
    Object.defineProperty(value.prototype, Symbol.toStringTag, { value: name, configurable: true });
    for (let owner = value.prototype; owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
      for (const key of Object.getOwnPropertyNames(owner)) {
        if (key !== "constructor") Object.defineProperty(owner, key, { enumerable: true });
      }
    }
  }
  install(classes);
}

/** The key of the method through which `console.log` and `util.inspect` show an object's private state. */
export const INSPECT: unique symbol = Symbol.for("nodejs.util.inspect.custom");

export type Inspect = (value: unknown, options: object) => string;
