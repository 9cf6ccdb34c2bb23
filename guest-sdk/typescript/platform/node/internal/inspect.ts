/** `util.inspect` and `util.format`, from the package that keeps up with those of Node.js. */

interface Package {
  inspect: {
    (value: unknown, options?: object): string;
    custom: symbol;
    colors: Record<string, [number, number] | undefined>;
  };
  format(...values: unknown[]): string;
  formatWithOptions(options: object, ...values: unknown[]): string;
  stripVTControlCharacters(text: string): string;
}

declare function require(name: "node-inspect-extracted"): Package;

/** As it loads, the package lists the members of `Atomics`, which the engine lacks. It never calls them. */
function load(): Package {
  const isLent = !("Atomics" in globalThis) && Reflect.set(globalThis, "Atomics", {});
  const loaded = require("node-inspect-extracted");
  if (isLent) Reflect.deleteProperty(globalThis, "Atomics");
  return loaded;
}

export const { format, formatWithOptions, inspect, stripVTControlCharacters } = load();
