// The page of the template `agent`: with its canned model, and with a model whose every token the test sends itself.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { on, once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { pageTest } from "./example.mjs";

const projects = fs.realpathSync(fs.mkdtempSync(`${tmpdir()}/agents-`));
after(() => fs.rmSync(projects, { recursive: true }));

/** Unlike a host's commands, these have the user's environment, which says where packages come from. */
function stepwell(...words) {
  return execFileSync(resolve("target/release/stepwell"), words, { encoding: "utf8", stdio: "pipe" }).trim();
}

/** Makes the project, unless an earlier test has. */
function projectIn(language) {
  const project = `${projects}/${language}/travel`;
  if (!fs.existsSync(project)) stepwell("new", project, "--lang", language, "--template", "agent");
  return project;
}

/** Deploys the project, and opens its page. */
async function open(host, page, language, ...flags) {
  const project = projectIn(language);
  host.command("deploy", stepwell("build", project), "--manifest", `${project}/handler.toml`, ...flags);
  await page.goto(`${host.url}/webhooks/travel`);
}

/** Returns a function that waits for the model's next request. */
async function setUp(t, host, page, language = "typescript") {
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const requests = on(server, "request");
  const origin = `http://127.0.0.1:${server.address().port}`;
  await host.setSecret("model-key", { value: "open-sesame", origins: [origin] });
  await open(host, page, language, "--allow-http", origin, "--config", `api=${origin}/v1`, "--config", "model=m");

  return async () => {
    const [request, response] = (await requests.next()).value;
    const { messages } = await json(request);
    const send = (delta, finish_reason = null) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    send({ role: "assistant" });
    return {
      messages: messages.filter(({ role }) => role !== "system").map(({ content }) => content),
      say(...tokens) {
        for (const content of tokens) send({ content });
      },
      call(name, city) {
        const called = { name, arguments: JSON.stringify({ city }) };
        send({ tool_calls: [{ index: 0, id: city, type: "function", function: called }] });
      },
      finish(reason = "stop") {
        send({}, reason);
        response.end("data: [DONE]\n\n");
      },
      refuse: () =>
        response.end(`data: ${JSON.stringify({ error: { message: "No.", type: "invalid_request_error" } })}\n\n`),
      breakOff: () => response.destroy(),
    };
  };
}

async function chatRun(host) {
  return (await host.runIds()).find((id) => id.startsWith("chat-"));
}

async function ask(page, question) {
  await page.getByLabel("Question").fill(question);
  await page.getByRole("button", { name: "Send" }).click();
}

/** Waits until the last answer is exactly that text, as a draft from the stream or whole from the state. */
async function shows(page, kind, text) {
  const selector = `dd:last-child[aria-busy="${kind === "draft"}"]`;
  const isShown = ([selector, text]) => document.querySelector(selector)?.textContent === text;
  await page.waitForFunction(isShown, [selector, text]).catch(async (error) => {
    assert.equal(await page.locator("dd").last().textContent(), text);
    throw error;
  });
}

test("the template's own scenarios and tests pass", () => {
  const cwd = projectIn("typescript");
  assert.equal(stepwell("test", cwd).match(/^ok /gm).length, 2);
  // With this variable, the project's runner would report to ours.
  const env = {
    ...process.env,
    NODE_TEST_CONTEXT: undefined,
    PATH: `${resolve("target/release")}:${process.env.PATH}`,
  };
  assert.match(execFileSync("npm", ["test"], { cwd, env, encoding: "utf8", stdio: "pipe" }), /pass 5$/m);
});

// Python's template is slow to build, so only scripts/test-long asks for it.
for (const language of (process.env.AGENT_LANGUAGES ?? "typescript").split(" ")) {
  pageTest(`a new agent in ${language} answers, and books only what is approved`, async (_t, host, page) => {
    await open(host, page, language);
    await ask(page, "Will it rain in Oslo?");
    await shows(page, "whole", "It is sunny in Oslo.");

    await ask(page, "Book a trip to Rome");
    const approval = (city) => page.getByRole("group", { name: `Book a trip to ${city}?` });
    await approval("Rome").waitFor();
    await host.kill();
    await host.serve();
    await page.reload();
    await approval("Rome").getByRole("button", { name: "Approve" }).click();
    await shows(page, "whole", "Your trip to Rome is booked.");

    await ask(page, "Book a trip to Paris");
    await approval("Paris").getByRole("button", { name: "Refuse" }).click();
    await shows(page, "whole", "The trip was not approved.");

    await ask(page, "Book a trip to Lima");
    await approval("Lima").waitFor();
    const [{ run, wait, prompt }] = (await host.call("GET", "inbox")).items;
    assert.equal(prompt, "Book a trip to Lima?");
    host.command("inbox", "answer", run, String(wait), "true");
    await shows(page, "whole", "Your trip to Lima is booked.");
    assert.equal(await page.getByRole("group").count(), 0);

    await page.getByRole("link", { name: "New chat" }).click();
    await page.locator("dt").first().waitFor({ state: "detached" });
    await ask(page, "Will it rain in Bern?");
    await shows(page, "whole", "It is sunny in Bern.");
    assert.equal(await page.locator("dt").count(), 1);
  });

  pageTest(`a new agent in ${language} remembers the tools of a turn that has failed`, async (t, host, page) => {
    const nextRequest = await setUp(t, host, page, language);
    await ask(page, "Oslo?");
    const first = await nextRequest();
    first.call("forecast", "Oslo");
    first.finish("tool_calls");
    (await nextRequest()).refuse();
    await page.locator("dd.error").waitFor();
    await ask(page, "Well?");
    const texts = (await nextRequest()).messages.filter(Boolean);
    assert.deepEqual([...texts.slice(0, 2), texts.at(-1)], ["Oslo?", "It is sunny in Oslo.", "Well?"]);
  });
}

pageTest(
  "a turn that fails says so, and the chat goes on, also after it has continued as new",
  async (t, host, page) => {
    const nextRequest = await setUp(t, host, page);
    await ask(page, "Forbidden");
    (await nextRequest()).refuse();
    await shows(page, "whole", "The agent could not answer (invalid_request_error).");
    for (const reason of ["length", "content_filter"]) {
      await ask(page, reason);
      const reply = await nextRequest();
      await shows(page, "draft", "");
      if (reason === "length") reply.call("forecast", "Oslo");
      reply.finish(reason);
      await shows(page, "whole", "The agent could not answer (invalid-reply).");
    }
    const earlier = [];
    for (let turn = 1; turn <= 12; turn++) {
      await ask(page, `Question ${turn}`);
      const reply = await nextRequest();
      assert.deepEqual(reply.messages, [...earlier, `Question ${turn}`]);
      reply.say(`Answer ${turn}`);
      await shows(page, "draft", `Answer ${turn}`);
      reply.finish();
      await shows(page, "whole", `Answer ${turn}`);
      earlier.push(`Question ${turn}`, `Answer ${turn}`);
    }
    const { items } = await host.call("GET", `runs/${await chatRun(host)}/journal?limit=1000`);
    assert.equal(items.filter(({ kind }) => kind === "run.continued").length, 1);
  },
);

pageTest("a question is queued until its turn, and counts once if its reply was lost", async (t, host, page) => {
  const nextRequest = await setUp(t, host, page);
  await ask(page, "First");
  const first = await nextRequest();
  const loseReply = async (route) => {
    if (!route.request().postData()?.includes("question=")) return route.continue();
    await route.fetch();
    await route.abort();
  };
  await page.route("**/webhooks/travel", loseReply);
  await ask(page, "Second");
  await page.waitForFunction(() => document.querySelector("input").value === "Second");
  await page.unroute("**/webhooks/travel");
  await ask(page, "Second");
  await ask(page, "Third");
  const queued = page.getByRole("listitem");
  await queued.nth(1).waitFor();
  assert.deepEqual(await queued.allTextContents(), ["Queued: Second", "Queued: Third"]);

  first.say("One");
  first.finish();
  const second = await nextRequest();
  await queued.nth(1).waitFor({ state: "detached" });
  assert.equal(await queued.textContent(), "Queued: Third");
  second.say("Two");
  second.finish();
  assert.deepEqual((await nextRequest()).messages, ["First", "One", "Second", "Two", "Third"]);
  await queued.waitFor({ state: "detached" });
});

pageTest("a reply of 2,000 tokens is exact after each of ten reloads", async (t, host, page) => {
  const nextRequest = await setUp(t, host, page);
  const odd = [" <b>", "\n\n", " blå 🦀", "\ndata: x", "  ", " &amp;", ' "\\'];
  const tokens = Array.from({ length: 2000 }, (_, index) => (index % 9 ? ` w${index}` : odd[index % odd.length]));
  await ask(page, "Tell me <i>everything</i>");
  const reply = await nextRequest();
  for (let sent = 0; sent < tokens.length; sent += 200) {
    reply.say(...tokens.slice(sent, sent + 100));
    const reloaded = page.reload();
    // One for each turn of the event loop, so that some come while the page is away.
    for (const token of tokens.slice(sent + 100, sent + 190))
      await new Promise(setImmediate).then(() => reply.say(token));
    await reloaded;
    await shows(page, "draft", tokens.slice(0, sent + 190).join(""));
    reply.say(...tokens.slice(sent + 190, sent + 200));
    await shows(page, "draft", tokens.slice(0, sent + 200).join(""));
  }
  reply.finish();
  await shows(page, "whole", tokens.join(""));

  await ask(page, "And then?");
  const second = await nextRequest();
  assert.deepEqual(second.messages, ["Tell me <i>everything</i>", tokens.join(""), "And then?"]);
  second.say("The", " end");
  await shows(page, "draft", "The end");
  assert.deepEqual(await page.locator("dl > *").allTextContents(), [...second.messages, "The end"]);
  assert.equal((await host.runIds()).length, 3, "only the chat and the requests with a question are stored");
});

pageTest("a new attempt replaces the text of one that failed, or that a crash cut short", async (t, host, page) => {
  const nextRequest = await setUp(t, host, page);
  await ask(page, "Well?");
  const first = await nextRequest();
  first.say("First", " try");
  await shows(page, "draft", "First try");
  first.breakOff();
  (await nextRequest()).say("Second", " try");
  await shows(page, "draft", "Second try");

  // The pause holds back the next attempt, which would replace the marked text at once.
  const run = await chatRun(host);
  await host.call("POST", `runs/${run}/pause`, {});
  await host.kill();
  await host.serve();
  await shows(page, "draft", "Second try […] ");
  await page.getByText("This chat is paused").waitFor();
  await host.call("POST", `runs/${run}/resume`, {});
  const third = await nextRequest();
  third.say("Third", " try");
  await shows(page, "draft", "Third try");
  await page.reload();
  await shows(page, "draft", "Third try");
  third.finish();
  await shows(page, "whole", "Third try");

  await host.call("POST", `runs/${run}/cancel`, {});
  await page.getByText("This chat has ended.").waitFor();
});

pageTest("a stranger gets a chat of their own, even with the run's id", async (t, host, page) => {
  const nextRequest = await setUp(t, host, page);
  await ask(page, "A private matter");
  const reply = await nextRequest();
  reply.say("A private answer");
  reply.finish();
  await shows(page, "whole", "A private answer");

  const url = `${host.url}/webhooks/travel`;
  const read = (key) => fetch(url, { method: "POST", body: new URLSearchParams({ key }) });
  const run = await chatRun(host);
  for (const key of ["", run, run.slice(5)]) assert.equal((await read(key)).status, 400);
  const other = await page.context().newPage();
  const [loaded] = await Promise.all([
    other.waitForResponse((reply) => reply.request().method() === "POST"),
    other.goto(url),
  ]);
  assert.deepEqual(await loaded.json(), { state: {}, link: null });
  assert.match(await (await read(new URL(page.url()).hash.slice(1))).text(), /A private answer/);

  await other.goto(page.url());
  await shows(other, "whole", "A private answer");
});

pageTest("the page reads the chat again after a proxy has answered for the host", async (t, host, page) => {
  const nextRequest = await setUp(t, host, page);
  await ask(page, "Well?");
  const reply = await nextRequest();
  reply.say("Yes");
  await shows(page, "draft", "Yes");
  await page.route("**/webhooks/travel", (route) =>
    route.fulfill({ status: 502, headers: { "access-control-allow-origin": "*" }, body: "<h1>Bad Gateway</h1>" }),
  );
  reply.finish();
  await page.getByText("The server cannot be reached.").waitFor();
  await page.unroute("**/webhooks/travel");
  await shows(page, "whole", "Yes");
  assert.equal(await page.getByRole("status").textContent(), "");
});
