/** `util.inspect`. Every bundle has it, for `console`, and the port on npm would add 75 ms to each build. */

import { promiseState } from "stepwell:engine";
import { INSPECT } from "../../../globals.ts";
import { headingOf, nameOf } from "./headings.ts";
import { fitsOnOneLine, inRows } from "./layout.ts";
import { colors, defaultOptions, type Options, styles, withDefaults } from "./options.ts";
import { counted, quote, showPrimitive } from "./primitives.ts";

/** What an object holds besides its named properties. */
interface Contents {
  size?: number;
  isList?: boolean;
  entries(): string[];
}

const isIndex = (key: PropertyKey): boolean => typeof key === "string" && /^(0|[1-9]\d*)$/.test(key);
const isTypedArray = (value: object): value is Uint8Array => ArrayBuffer.isView(value) && !(value instanceof DataView);

/** An object may have the prototype of a `Map`, say, without being one. Logging it must not throw. */
function unlessForged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

class Printer {
  /** The objects that enclose the one being shown. */
  readonly #path: object[] = [];
  /** The objects that contain themselves, in the order of their numbers. */
  readonly #cyclic: object[] = [];
  /** How deep the latest object was. Only the innermost levels share a line. */
  #latestDepth = 0;
  readonly #limit: number;

  constructor(readonly options: Options) {
    this.#limit = Math.max(options.maxArrayLength ?? Number.POSITIVE_INFINITY, 0);
  }

  get #indent(): number {
    return 2 * this.#path.length;
  }

  show(value: unknown): string {
    const { options } = this;
    if (Object(value) !== value) return showPrimitive(value, options, this.#indent);
    const object = value as { [INSPECT]?: unknown; constructor?: { prototype: unknown } };
    const custom = options.customInspect && object[INSPECT];
    if (typeof custom === "function" && custom !== inspect && object.constructor?.prototype !== object) {
      const depth = options.depth === null ? null : options.depth - this.#path.length;
      const result = custom.call(object, depth, { ...options, depth }, inspect);
      if (typeof result !== "object") return `${result}`.replaceAll("\n", `\n${" ".repeat(this.#indent)}`);
      if (result !== object) return this.show(result);
    }
    if (!this.#path.includes(object)) return this.#showObject(object);
    if (!this.#cyclic.includes(object)) this.#cyclic.push(object);
    return options.stylize(`[Circular *${this.#cyclic.indexOf(object) + 1}]`, "special");
  }

  #showObject(value: object): string {
    const { options } = this;
    const [depth, indent] = [this.#path.length, this.#indent];
    const contents = unlessForged(() => this.#contentsOf(value));
    const heading = contents ? undefined : unlessForged(() => headingOf(value, options, indent));
    const keys = this.#keysOf(value, heading);
    const name = nameOf(value, contents?.size);
    const isOrdinary = name === "Object" || name === `Array(${contents?.size})`;
    const [open, close] = contents?.isList ? "[]" : "{}";
    let opening = isOrdinary && heading === undefined ? `${open}` : `${heading ?? name} ${open}`;
    if (keys.length === 0 && (!contents || contents.size === 0)) return heading ?? opening + close;
    if (depth > (options.depth ?? Number.POSITIVE_INFINITY)) {
      return options.stylize(name.startsWith("[") ? name : `[${nameOf(value)}]`, "special");
    }

    this.#latestDepth = depth;
    this.#path.push(value);
    let entries = contents?.entries() ?? [];
    const properties = keys.map((key) => `${this.#showKey(value, key)}: ${this.#showProperty(value, key)}`);
    this.#path.pop();
    if (options.sorted) {
      const order = options.sorted === true ? undefined : options.sorted;
      entries = contents?.isList ? entries.concat(properties.sort(order)) : entries.concat(properties).sort(order);
    } else {
      entries = entries.concat(properties);
    }
    if (this.#cyclic.includes(value)) {
      opening = `${options.stylize(`<ref *${this.#cyclic.indexOf(value) + 1}>`, "special")} ${opening}`;
    }

    const isInnermost = options.compact === true || this.#latestDepth - depth < Number(options.compact);
    if (isInnermost && fitsOnOneLine(opening, entries, options, indent)) {
      return `${opening} ${entries.join(", ")} ${close}`;
    }
    const rows = contents?.isList ? inRows(entries, options, indent) : entries;
    const newline = `\n${" ".repeat(indent)}`;
    return `${opening}${newline}  ${rows.join(`,${newline}  `)}${newline}${close}`;
  }

  #contentsOf(value: object): Contents | undefined {
    if (Object.getPrototypeOf(value) === Object.prototype) return undefined;
    if (Array.isArray(value) || isTypedArray(value)) {
      return { size: value.length, isList: true, entries: () => this.#showItems(value) };
    }
    if (value instanceof Map || value instanceof Set) {
      const show = ([key, item]: [unknown, unknown]): string =>
        value instanceof Map ? `${this.show(key)} => ${this.show(item)}` : this.show(item);
      const first = (): string[] => Array.from(value.entries().take(this.#limit), show);
      return { size: value.size, entries: () => first().concat(this.#more(value.size - this.#limit)) };
    }
    const entries = this.#stateOf(value);
    return entries && { entries };
  }

  #stateOf(value: object): (() => string[]) | undefined {
    const special = (text: string): string => this.options.stylize(text, "special");
    const fields = (...keys: string[]): string[] => keys.map((key) => `${key}: ${this.show(Reflect.get(value, key))}`);
    if (value instanceof WeakMap || value instanceof WeakSet) return () => [special("<items unknown>")];
    if (value instanceof DataView) return () => fields("byteLength", "byteOffset", "buffer");
    if (value instanceof ArrayBuffer) {
      const bytes = value.detached ? new Uint8Array() : new Uint8Array(value).subarray(0, this.#limit);
      const rest = value.byteLength - bytes.length;
      const shown = bytes.toHex().replace(/..(?!$)/g, "$& ") + (rest > 0 ? ` ... ${counted(rest, "more byte")}` : "");
      return () => [`${special("[Uint8Contents]")}: <${shown}>`, ...fields("byteLength")];
    }
    if (!(value instanceof Promise)) return undefined;
    const [state, result] = promiseState(value);
    return () => [
      state === 0 ? special("<pending>") : (state === 2 ? `${special("<rejected>")} ` : "") + this.show(result),
    ];
  }

  #more(count: number): string[] {
    return count > 0 ? [`... ${counted(count, "more item")}`] : [];
  }

  #showItems(list: unknown[] | Uint8Array): string[] {
    const entries: string[] = [];
    let at = 0;
    while (at < list.length && entries.length < this.#limit) {
      if (Object.hasOwn(list, at)) {
        entries.push(this.#showProperty(list, at++));
        continue;
      }
      const next = Number(Object.keys(list).find((key) => isIndex(key) && Number(key) > at) ?? list.length);
      entries.push(this.options.stylize(`<${counted(next - at, "empty item")}>`, "undefined"));
      at = next;
    }
    return entries.concat(this.#more(list.length - at));
  }

  #keysOf(value: object, heading: string | undefined): (string | symbol)[] {
    const isIndexed = Array.isArray(value) || isTypedArray(value) || value instanceof String;
    // Listing the keys of a long list would take far longer than showing its first items.
    if (isIndexed && value.length > 1000) return [];
    const isShown = (key: string | symbol): boolean =>
      this.options.showHidden || Object.prototype.propertyIsEnumerable.call(value, key);
    const keys = Reflect.ownKeys(value).filter((key) => !(isIndexed && isIndex(key)) && isShown(key));
    if (!(value instanceof Error)) return keys;
    const isRepeated = (key: string | symbol): boolean =>
      key === "stack" || ((key === "name" || key === "message") && heading?.includes(value[key]) === true);
    const related = ["cause", "errors"].filter((key) => Object.hasOwn(value, key) && !keys.includes(key));
    return [...keys.filter((key) => !isRepeated(key)), ...related];
  }

  #showKey(value: object, key: string | symbol): string {
    if (typeof key === "symbol") return `[${this.options.stylize(key.toString(), "symbol")}]`;
    if (!Object.prototype.propertyIsEnumerable.call(value, key)) return `[${key}]`;
    return /^[a-z_]\w*$/i.test(key) ? key : this.options.stylize(quote(key), "string");
  }

  #showProperty(owner: object, key: PropertyKey): string {
    const { value, get, set } = Object.getOwnPropertyDescriptor(owner, key) ?? {};
    if (!get && !set) return this.show(value);
    const { getters, stylize } = this.options;
    const label = get && set ? "Getter/Setter" : get ? "Getter" : "Setter";
    if (!get || !(getters === true || getters === (set ? "set" : "get"))) return stylize(`[${label}]`, "special");
    try {
      const result = get.call(owner);
      return Object(result) === result ? `[${label}] ${this.show(result)}` : `[${label}: ${this.show(result)}]`;
    } catch (error) {
      return `[${label}: <Inspection threw (${(error as Error)?.message})>]`;
    }
  }
}

export function inspect(value: unknown, options?: Partial<Options> | boolean, depth?: number | null, colors?: boolean) {
  const positional = { ...(depth !== undefined && { depth }), ...(colors !== undefined && { colors }) };
  const named = typeof options === "boolean" ? { showHidden: options } : options;
  return new Printer(withDefaults({ ...positional, ...named })).show(value);
}
inspect.custom = INSPECT;
inspect.colors = colors;
inspect.styles = styles;
Object.defineProperty(inspect, "defaultOptions", {
  get: () => defaultOptions,
  set: (options: Partial<Options>) => Object.assign(defaultOptions, options),
});
