// Keeps the invoices in PostgreSQL. It is an ordinary Node.js program, which opens no port.
//
//   scripts/pack
//   cd examples/invoice/worker
//   npm install --no-save ../../../target/packages/stepwell-client-*.tgz
//   DATABASE_URL=postgres://localhost/shop node worker.mjs
//
// STEPWELL_URL and STEPWELL_TOKEN name the host, unless it is the one that `stepwell serve` starts on this machine.

import { Failure, worker } from "@stepwell/client";
import pg from "pg";

const CONNECTIONS = 10;

const db = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: CONNECTIONS });
// Without a listener, an idle connection that breaks would end the process.
db.on("error", (error) => console.warn(`lost a connection to the database: ${error.message}`));

await db.query(`
  CREATE TABLE IF NOT EXISTS invoices (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text NOT NULL UNIQUE,
    customer text NOT NULL,
    item text NOT NULL,
    cents integer NOT NULL CHECK (cents > 0),
    status text NOT NULL DEFAULT 'open'
  )`);

// A task runs again if its worker dies between the write and the answer. Every attempt has the same key, so a later one
// finds the first one's row. The update changes nothing, and is there because DO NOTHING would return no row.
async function saveInvoice({ customer, item, cents }, { key }) {
  const sql = `
    INSERT INTO invoices (key, customer, item, cents) VALUES ($1, $2, $3, $4)
    ON CONFLICT (key) DO UPDATE SET key = excluded.key
    RETURNING number`;
  try {
    return (await db.query(sql, [key, customer, item, cents])).rows[0];
  } catch (error) {
    // These two classes of code mean that the data is wrong, so another attempt would not help.
    if (/^2[23]/.test(error.code)) throw new Failure("invalid-order", error.message);
    throw error;
  }
}

// Doing this twice changes nothing more, so it needs no key.
async function setStatus({ number, status }) {
  await db.query("UPDATE invoices SET status = $2 WHERE number = $1", [number, status]);
}

await worker({ queue: "backend", concurrency: CONNECTIONS, tasks: { saveInvoice, setStatus } }).run();
await db.end();
