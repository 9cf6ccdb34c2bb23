// Prints what a file's cases give in Node.js, and what its failures must be in a handler: node oracle.mjs FILE API

// Node.js has had this class since version 22, and Supabase's client requires it even if it opens no socket.
globalThis.WebSocket ??= class {};

const [file, api] = process.argv.slice(2);
const { cases = {}, failures = {} } = await import(file);
const results = {};
for (const [name, code] of Object.entries(cases)) results[name] = await code(api);
for (const [name, [, failure]] of Object.entries(failures)) results[name] = failure;
// A package may print too, so the results' line is marked.
process.stdout.write(`\nresults ${JSON.stringify(results)}\n`, () => process.exit());
