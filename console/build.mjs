// Bundles the console into host/console, which is committed, so that building the host needs no Node.js.
// With --check it writes nothing, and fails if those files are not what the source gives.

import fs from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const MOST_BYTES = 200 * 1024;

const notice = (/** @type {string} */ name) =>
  `/*! ${name}\n${fs.readFileSync(`node_modules/${name}/LICENSE`, "utf8")}*/`;
const { outputFiles } = await build({
  entryPoints: ["main.tsx", "style.css"].map((file) => ({ in: `console/src/${file}`, out: "console" })),
  outdir: "host/console",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  footer: { js: ["preact", "eventsource-parser", "uplot"].map(notice).join("\n") },
  write: false,
});

const bytes = outputFiles.reduce((sum, file) => sum + gzipSync(file.contents).length, 0);
if (bytes > MOST_BYTES) throw new Error(`the console is ${bytes} bytes compressed, and the limit is ${MOST_BYTES}`);
for (const { path, text } of outputFiles) {
  if (!process.argv.includes("--check")) fs.writeFileSync(path, text);
  if (fs.readFileSync(path, "utf8") !== text) throw new Error(`${path} is out of date; run \`npm run build\``);
}
console.log(`The console is ${(bytes / 1024).toFixed(1)} KiB compressed.`);
