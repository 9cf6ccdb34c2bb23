// A real host in a folder of its own, for the tests in JavaScript.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";

const BINARY = resolve("target/release/stepwell");
const env = { PATH: process.env.PATH, STEPWELL_LOG: "error", RELAY_SECRET: "c2VzYW1l".repeat(4) };

export class Host {
  folder = fs.realpathSync(fs.mkdtempSync(`${tmpdir()}/console-`));
  url = "http://127.0.0.1:0";
  token = "";

  async serve(...flags) {
    const words = ["serve", "--json", "--listen", new URL(this.url).host, ...flags];
    this.process = spawn(BINARY, words, { cwd: this.folder, env, stdio: ["ignore", "pipe", "inherit"] });
    this.url = JSON.parse((await once(this.process.stdout, "data"))[0]).url;
    return this;
  }

  async kill() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }

  async close() {
    await this.kill();
    fs.rmSync(this.folder, { recursive: true });
  }

  command(...words) {
    return execFileSync(BINARY, words, { cwd: this.folder, env, encoding: "utf8", stdio: "pipe" }).trim();
  }

  deploy(handler, file, ...flags) {
    this.command("deploy", resolve(`target/handlers/${file}.wasm`), "--name", handler, ...flags);
  }

  /** Adds a webhook relay to that HTTP server, from the next start on. */
  addRelay(name, server) {
    const url = `http://127.0.0.1:${server.address().port}`;
    const relay = `[[relay]]\nname = '${name}'\nkind = 'webhook'\nurl = '${url}'\nsecret_env = 'RELAY_SECRET'\n`;
    fs.appendFileSync(`${this.folder}/stepwell.toml`, relay);
  }

  /** A string is sent as it is. */
  async call(method, path, body) {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    const reply = await fetch(`${this.url}/v1/${path}`, {
      method,
      body: text,
      headers: { authorization: `Bearer ${this.token}` },
    });
    assert.ok(reply.ok, reply.ok ? "" : await reply.text());
    return reply.status === 204 ? null : reply.json();
  }

  start(id, input, more = {}) {
    return this.call("POST", "runs", { handler: "probe", id, input, ...more });
  }

  send(id, type, payload) {
    return this.call("POST", `runs/${encodeURIComponent(id)}/events`, { type, payload });
  }

  /** Claims a task as that worker, and completes it unless there is no result. It returns the task's token. */
  async work(queue, worker, result) {
    const [{ token }] = (await this.call("POST", `queues/${encodeURIComponent(queue)}/claim?wait=30s`, { worker }))
      .items;
    if (result !== undefined) await this.call("POST", `tasks/${token}/complete`, { result });
    return token;
  }

  settled(id) {
    return this.call("GET", `runs/${encodeURIComponent(id)}?wait=30s`);
  }
}
