import { write } from "stepwell:engine";
import { install } from "../globals.ts";

const to =
  (stream: 1 | 2) =>
  (...values: unknown[]) =>
    write(stream, `${values.map(String).join(" ")}\n`);
install({ console: { log: to(1), info: to(1), debug: to(1), warn: to(2), error: to(2) } });
