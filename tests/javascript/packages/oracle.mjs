// Prints what a file's cases give in Node.js, and what its failures must be in a handler: node oracle.mjs FILE API

const [file, api] = process.argv.slice(2);
const { cases = {}, failures = {} } = await import(file);
const results = {};
for (const [name, code] of Object.entries(cases)) results[name] = await code(api);
for (const [name, [, failure]] of Object.entries(failures)) results[name] = failure;
process.stdout.write(`\n${JSON.stringify(results)}`, () => process.exit());
