import { parse, parseDocument, stringify } from "yaml";

export const cases = {
  parse: () => parse("a: &x [1, 0x1f, ~]\nb: *x\nc: |\n  blå\n  bær\nd: !!binary AQI="),
  stringify: () => stringify({ a: ["true", 1.5, { b: "x\ny" }] }),
  "an error": () => parseDocument("a: [1").errors.map(({ message }) => message),
};
