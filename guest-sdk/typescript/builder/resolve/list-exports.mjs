// Prints exports.json, the names that Node.js's built-in modules export: node list-exports.mjs NODE_20 NEWER_NODE
// The table is kept in a file so that a component does not depend on the Node.js that built it.

import { execFileSync } from "node:child_process";

const LIST = `
  const prefixed = ["node:sea", "node:sqlite", "node:test", "node:test/reporters"];
  const { builtinModules, isBuiltin } = require("node:module");
  const names = [...builtinModules, ...prefixed].filter((name) => isBuiltin(name) && name !== "sys").sort();
  const kinds = (module) => Object.keys(module).filter((key) => /^[a-z]\\w*$/i.test(key)).map((key) => [key, typeof module[key]]);
  JSON.stringify(names.map((name) => [name, name.startsWith("_") ? [] : kinds(require(name))]))`;

/** @type {(node: string) => Map<string, [string, string][]>} */
const listOf = (node) => new Map(JSON.parse(execFileSync(node, ["--no-warnings", "-p", LIST], { encoding: "utf8" })));

const [base, newer] = [listOf(String(process.argv[2])), listOf(String(process.argv[3]))];
const table = [...new Set([...base.keys(), ...newer.keys()])].sort().map((name) => {
  const known = base.get(name) ?? [];
  /** @type {(pairs: [string, string][]) => string} */
  const text = (pairs) => Array.from(pairs, ([key]) => key).join(" ");
  const functions = text(known.filter(([, kind]) => kind === "function"));
  const values = text(known.filter(([, kind]) => kind !== "function"));
  const added = (newer.get(name) ?? []).filter(([key]) => !known.some(([other]) => other === key));
  return [name, { functions, values, newer: text(added) }];
});
console.log(JSON.stringify(Object.fromEntries(table), null, 2));
