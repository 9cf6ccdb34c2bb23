// The API, its streams and the console behind a real nginx, which runs the manual's configuration.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import https from "node:https";
import net from "node:net";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "../../tests/support/host.mjs";
import { launch } from "./browser.mjs";

const NAME = "stepwell.example.com";
const TOKEN = "sesame";
// A stream that a proxy holds back never arrives, and this turns that into a failure.
const LIMIT = { timeout: 120_000 };

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

class Nginx {
  static async before(host, port, isUnderPrefix = false) {
    const nginx = Object.assign(new Nginx(), { port, folder: host.folder });
    const names = `subjectAltName=DNS:${NAME},IP:127.0.0.1`;
    const request = `req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out chain.pem -subj /CN=${NAME} -addext ${names}`;
    const words = [...request.split(" "), "-addext", "basicConstraints=CA:FALSE"];
    execFileSync("openssl", words, { cwd: host.folder, stdio: "pipe" });
    const manual = fs.readFileSync("docs/reverse-proxy.md", "utf8");
    const [atRoot, map] = Array.from(manual.matchAll(/```text\n(.*?)```/gs), (block) => block[1]);
    const [, location, target] = manual.match(/`location` to `(.*?)`, and its `proxy_pass` to `(.*?)`/);
    const moved = atRoot
      .replace("location /", `location ${location}`)
      .replace(/proxy_pass .*;/, `proxy_pass ${target};`);
    const server = (isUnderPrefix ? map + moved : atRoot)
      .replace("listen 443", `listen 127.0.0.1:${port}`)
      .replace("http://127.0.0.1:7230", host.url)
      .replaceAll("/etc/stepwell", host.folder);
    const spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
    const basics = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}";
    fs.writeFileSync(`${host.folder}/nginx.conf`, `${basics} http { access_log off; ${spools.join(" ")} ${server} }`);
    const env = { PATH: `${process.env.PATH}:/usr/sbin` };
    nginx.process = spawn("nginx", ["-p", host.folder, "-c", "nginx.conf", "-e", "stderr"], { env, stdio: "inherit" });
    while (!(await nginx.open("GET", "/healthz").catch(() => null))) {
      assert.equal(nginx.process.exitCode, null);
      await sleep(20);
    }
    return nginx;
  }

  /** Resolves as soon as the head of the reply has come. */
  async open(method, path, headers = {}, body = undefined) {
    const ca = fs.readFileSync(`${this.folder}/chain.pem`);
    const options = { host: "127.0.0.1", port: this.port, agent: false, ca, method, path };
    const request = https.request({ ...options, headers: { host: NAME, ...headers } }).end(body);
    return (await once(request, "response"))[0].setEncoding("utf8");
  }

  async close() {
    if (this.process.kill()) await once(this.process, "exit");
  }
}

const port = await freePort();
const publicUrl = `https://127.0.0.1:${port}`;
const host = await new Host().serve("--token", TOKEN, "--public-url", publicUrl);
host.token = TOKEN;
host.deploy("probe", "probe-rust");
const nginx = await Nginx.before(host, port);
const browser = await launch();
after(async () => {
  await browser.close();
  await nginx.close();
  await host.close();
});

const authorization = `Bearer ${TOKEN}`;

test("the API needs its token, a hook does not, and a stream's entries come as they are written", LIMIT, async () => {
  assert.equal((await nginx.open("GET", "/healthz")).statusCode, 200);
  assert.equal((await nginx.open("GET", "/v1/runs")).statusCode, 401);
  const input = [
    { op: "hook", type: "paid" },
    { op: "wait", type: "paid" },
  ];
  const run = JSON.stringify({ handler: "probe", id: "a/b c", input });
  assert.equal((await nginx.open("POST", "/v1/runs", { authorization }, run)).statusCode, 201);

  const stream = await nginx.open("GET", "/v1/runs/a%2Fb%20c/journal", { authorization, accept: "text/event-stream" });
  const pieces = stream[Symbol.asyncIterator]();
  let text = "";
  const readUntil = async (kind) => {
    while (!text.includes(`"${kind}"`)) {
      const { done, value } = await pieces.next();
      assert.ok(!done, text);
      text += value;
    }
  };
  await readUntil("wait.started");
  const hook = new URL(text.match(/"url":"([^"]+)"/)[1]);
  assert.equal(hook.origin, publicUrl);
  assert.equal((await nginx.open("POST", hook.pathname, {}, "{}")).statusCode, 202);
  await readUntil("run.completed");
});

test("the command line deploys a component that is larger than nginx takes by default", LIMIT, () => {
  // A custom section: its id, its size of 2 MiB in LEB128, and then zeros, of which the first makes its name empty.
  const padding = Buffer.concat([Buffer.from([0, 0x80, 0x80, 0x80, 1]), Buffer.alloc(2 << 20)]);
  const file = `${host.folder}/large.wasm`;
  fs.writeFileSync(file, Buffer.concat([fs.readFileSync("target/handlers/probe-rust.wasm"), padding]));
  const env = { STEPWELL_URL: publicUrl, STEPWELL_TOKEN: TOKEN, SSL_CERT_FILE: `${host.folder}/chain.pem` };
  const words = ["run", file, "--input", '[{"op": "step", "value": 7}]'];
  const output = execFileSync(resolve("target/release/stepwell"), words, { env, encoding: "utf8", stdio: "pipe" });
  assert.deepEqual(JSON.parse(output), [7]);
});

test("the console answers a question, and shows what follows without a reload", LIMIT, async () => {
  await host.start("order", [
    { op: "wait", type: "ok", prompt: "Ship the lamp?" },
    { op: "print", text: "The lamp is on its way" },
    { op: "wait", type: "never" },
  ]);
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  await context.addInitScript((token) => localStorage.setItem("stepwell-token", token), TOKEN);
  const page = await context.newPage();
  await page.goto(`${publicUrl}/#/run?id=order`);
  const answer = page.waitForResponse((reply) => reply.request().method() === "POST");
  await page.getByRole("button", { name: "Yes", exact: true }).click();
  assert.equal(await (await answer).request().headerValue("origin"), publicUrl);
  assert.equal((await answer).status(), 201);
  await page.getByRole("region", { name: "Logs", exact: true }).getByText("The lamp is on its way").waitFor();
});

test("under a path prefix the console, its streams, its links and the command line all work", LIMIT, async (t) => {
  const port = await freePort();
  const base = `https://127.0.0.1:${port}/stepwell`;
  const inner = await new Host().serve("--token", TOKEN, "--public-url", base);
  inner.token = TOKEN;
  const proxy = await Nginx.before(inner, port, true);
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  t.after(() =>
    context
      .close()
      .then(() => proxy.close())
      .then(() => inner.close()),
  );
  const strays = [];
  context.on("request", (request) => request.url().startsWith(base) || strays.push(request.url()));
  // The token of a console at the origin's root must not be used here, or the page would not ask for one.
  await context.addInitScript((token) => localStorage.setItem("stepwell-token", token), TOKEN);
  const page = await context.newPage();
  await page.goto(base);
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await page.getByText(`--url ${base} --token`).waitFor();

  const env = { STEPWELL_URL: base, STEPWELL_TOKEN: TOKEN, SSL_CERT_FILE: `${inner.folder}/chain.pem` };
  const words = ["deploy", "target/handlers/probe-rust.wasm", "--name", "probe"];
  execFileSync(resolve("target/release/stepwell"), words, { env, stdio: "pipe" });
  await inner.start("a/b c", [
    { op: "wait", type: "ok", prompt: "Ship the lamp?" },
    { op: "print", text: "The lamp is on its way" },
    { op: "wait", type: "never" },
  ]);
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByRole("link", { name: "a/b c" }).click();
  await page.getByRole("button", { name: "Yes", exact: true }).click();
  await page.getByRole("region", { name: "Logs", exact: true }).getByText("The lamp is on its way").waitFor();
  assert.equal(page.url(), `${base}/?namespace=default#/run?id=a%2Fb+c`);
  const link = await inner.call("POST", "runs/a%2Fb%20c/links", {});
  assert.equal((await proxy.open("GET", new URL(link.url).pathname)).destroy().statusCode, 200);

  await inner.kill();
  await page.getByText("A proxy reports the status 502. What you see is from").waitFor();
  assert.deepEqual(strays, []);
});

test("a host without a token stays closed behind the proxy, and says why", LIMIT, async () => {
  const open = await new Host().serve();
  const proxy = await Nginx.before(open, await freePort());
  try {
    const reply = await proxy.open("GET", "/v1/runs");
    assert.equal(reply.statusCode, 403);
    assert.match((await reply.toArray()).join(""), /behind a proxy, start it with STEPWELL_TOKEN/);
  } finally {
    await proxy.close();
    await open.close();
  }
});
