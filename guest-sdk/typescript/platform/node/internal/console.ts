import { write } from "stepwell:engine";
import { invalidType } from "./errors.ts";
import { formatWithOptions } from "./inspect/format.ts";
import { inspect } from "./inspect/inspect.ts";

interface Output {
  write(text: string): unknown;
}

interface Options {
  stdout: Output;
  stderr?: Output | undefined;
  inspectOptions?: object;
  colorMode?: boolean | "auto";
  groupIndentation?: number;
}

function drawTable(data: object, only: string[] | undefined): string {
  const show = (value: unknown): string => inspect(value, { depth: 0, maxArrayLength: 3, breakLength: Infinity });
  const isCollection = data instanceof Map || data instanceof Set;
  const items: [unknown, unknown][] = isCollection ? [...[...data].entries()] : Object.entries(data);
  const rows = items.map(([index, item]) => {
    const fields = data instanceof Map ? { Key: (item as unknown[])[0], Values: (item as unknown[])[1] } : item;
    const isRecord = typeof fields === "object" && fields !== null && !(data instanceof Set);
    const cells = Object.entries(isRecord ? fields : { Values: item }).map(
      ([name, cell]) => [name, show(cell)] as const,
    );
    return { index: String(index), cells: new Map(cells) };
  });
  const names = only ?? [...new Set(rows.flatMap(({ cells }) => [...cells.keys()]))];
  const columns = names.toSorted((left, right) => Number(left === "Values") - Number(right === "Values"));
  const head = [isCollection ? "(iteration index)" : "(index)", ...columns];
  const body = rows.map(({ index, cells }) => [index, ...columns.map((name) => cells.get(name) ?? "")]);
  const widths = head.map((name, at) => body.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), name.length));
  const line = (cells: string[]): string => `│ ${cells.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(" │ ")} │`;
  const rule = ([left, middle, right]: string): string =>
    left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  return [rule("┌┬┐"), line(head), rule("├┼┤"), ...body.map(line), rule("└┴┘")].join("\n");
}

/** The methods need no `this`, since programs pass them around, as in `.catch(console.error)`. */
function methodsFor({ stdout, stderr = stdout, inspectOptions, colorMode, groupIndentation = 2 }: Options) {
  const options = { colors: colorMode === true, ...inspectOptions };
  const counts = new Map<string, number>();
  const starts = new Map<string, number>();
  let indent = "";

  const format = (values: unknown[]): string =>
    values.length === 1 && typeof values[0] === "string" ? values[0] : formatWithOptions(options, ...values);
  const print = (output: Output, text: string): void =>
    void output.write(`${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);
  const log = (...values: unknown[]): void => print(stdout, format(values));
  const error = (...values: unknown[]): void => print(stderr, format(values));
  const group = (...label: unknown[]): void => {
    if (label.length > 0) log(...label);
    indent += " ".repeat(groupIndentation);
  };
  const timeLog = (label = "default", ...values: unknown[]): void => {
    const start = starts.get(label);
    if (start === undefined) error(`Warning: No such label '${label}'`);
    else log("%s: %sms", label, Number((performance.now() - start).toFixed(3)), ...values);
  };

  return {
    ...{ log, info: log, debug: log, dirxml: log, error, warn: error, group, groupCollapsed: group, timeLog },
    groupEnd(): void {
      indent = indent.slice(groupIndentation);
    },
    trace(...values: unknown[]): void {
      const frames = new Error().stack?.split("\n").filter((line) => line.startsWith("    at ")) ?? [];
      error([values.length > 0 ? `Trace: ${format(values)}` : "Trace", ...frames].join("\n"));
    },
    assert(condition: unknown, ...values: unknown[]): void {
      if (!condition) error(values.length > 0 ? `Assertion failed: ${format(values)}` : "Assertion failed");
    },
    dir(value: unknown, own?: object): void {
      log(inspect(value, { customInspect: false, ...options, ...own }));
    },
    table(data: unknown, columns?: string[]): void {
      log(typeof data === "object" && data !== null ? drawTable(data, columns) : data);
    },
    count(label = "default"): void {
      counts.set(label, (counts.get(label) ?? 0) + 1);
      log(`${label}: ${counts.get(label)}`);
    },
    countReset: (label = "default"): void => void counts.delete(label),
    time: (label = "default"): void => void starts.set(label, performance.now()),
    timeEnd(label = "default"): void {
      timeLog(label);
      starts.delete(label);
    },
    /** As in Node.js, this does nothing when the output is not a terminal. */
    clear(): void {},
  };
}

export class Console {
  constructor(first: Output | Options, stderr?: Output) {
    const options = first && "write" in first ? { stdout: first, stderr } : first;
    if (typeof options?.stdout?.write !== "function") throw invalidType("stdout", "a writable stream", first);
    Object.assign(this, methodsFor(options));
  }
}

export const console = {
  ...methodsFor({ stdout: { write: (text) => write(1, text) }, stderr: { write: (text) => write(2, text) } }),
  Console,
};
