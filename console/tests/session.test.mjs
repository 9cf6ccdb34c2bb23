// Who is signed in, in which namespace, and whether the host is there.

import assert from "node:assert/strict";
import { failing, scenario, step, wait } from "./scenario.mjs";

function create(host, role, namespace = "default") {
  return host.command("token", "create", `${role}er`, "--role", role, "--namespace", namespace);
}

scenario("a link names its token's namespace, and another namespace's token is told so", async (host, user, join) => {
  host.deploy("probe", "probe-rust", "--namespace", "café");
  host.token = create(host, "send", "café");
  await host.start("theirs", [wait("go")]);
  await user.open("#/runs");
  await user.enters("Token", "guess");
  await user.sees("That token is wrong");
  await user.enters("Token", ` ${host.token} `);
  await user.lists(["theirs"]);
  for (const text of ["sender (send)", "Namespace: café"]) await user.sees(text, "Signed in");
  const colleague = await join();
  await colleague.page.goto(user.page.url());
  await colleague.enters("Token", create(host, "read"));
  await colleague.sees("It leads to “café”, and your token is for “default” alone.");
  await colleague.follows("go to “default”");
  await colleague.isAt("Overview");
});

scenario("the namespace that is shown is the one in use, after Back too", async (host, user) => {
  host.deploy("probe", "probe-rust", "--namespace", "bank");
  await user.open("#/runs");
  await user.clicks("Namespace: default");
  await user.enters("Namespace", "bank ");
  await user.sees("Namespace: bank");
  await user.page.goBack();
  await user.clicks("Namespace: default");
  await user.page.getByLabel("Namespace", { exact: true }).fill("bank");
  await user.clicks("Close");
  await user.clicks("Start a run");
  await user.sees("Start a run in “default”");
  await user.enters("Id", "mine");
  await user.isAt("mine");
  assert.equal((await host.settled("mine")).status, "completed");
});

scenario("signing out locks every tab, and a revoked token locks the page", async (host, user) => {
  const token = create(host, "operate");
  await user.open("#/runs");
  await user.enters("Token", token);
  const other = await user.newTab();
  await other.open("#/runs");
  await other.clicks("Start a run");
  await user.clicks("Sign out");
  await other.sees("This host needs a token");
  assert.equal(await other.dialog.count(), 0);
  await user.enters("Token", token);
  await other.isAt("Runs");
  host.command("token", "revoke", "operateer");
  await other.sees("That token is wrong, or has been revoked.");
});

scenario("a token that was refused is tried afresh when it is typed again", async (host, user) => {
  const restart = (token) => host.kill().then(() => host.serve("--token", token));
  await restart("mistake");
  await user.open("");
  await user.enters("Token", "sesame");
  await user.sees("That token is wrong");
  await restart("sesame");
  await user.enters("Token", "sesame");
  await user.sees("The host’s token (all rights)", "Signed in");
});

scenario("each role is offered only what it may do", async (host, user) => {
  await host.start("asking", [wait("ok", { prompt: "Ship it?" })]);
  await host.start("failed", [failing("pay")]);
  await host.call("PUT", "throttles/vendor", { concurrency: 1 });
  await host.call("PUT", "schedules/yearly", { handler: "probe", cron: "0 3 1 1 *" });
  const refused = [];
  user.page.on("response", (reply) => reply.status() === 403 && refused.push(reply.url()));
  const places = {
    "#/": "Newest run",
    "#/runs": "in all",
    "#/run?id=asking": "Ship it?",
    "#/run?id=failed": "That needs a token with the role “operate”",
    "#/handlers": "v1",
    "#/schedules": "yearly",
    "#/throttles": "vendor",
    "#/relays": "this page needs the token that the host was started with",
  };
  const signIn = async (role) => {
    const token = create(host, role);
    await user.open("#/");
    await user.enters("Token", token);
    await user.sees(`(${role})`, "Signed in");
  };
  const harmless = ["Count again", "Refresh the list", "Clear closed questions", "Show it"];
  for (const [role, wanted] of [
    ["read", []],
    ["send", ["Start a run", "Send an event", "Yes", "No", "Send"]],
  ]) {
    await signIn(role);
    const offered = [];
    for (const [place, text] of Object.entries(places)) {
      await user.open(place);
      await user.sees(text);
      offered.push(...(await user.page.locator("main button:not(.row, [hidden])").allTextContents()));
    }
    assert.deepEqual(
      offered.filter((label) => !harmless.includes(label)),
      wanted,
    );
    await user.clicks("Sign out");
  }
  await signIn("deploy");
  await user.button("Dry run").waitFor();
  assert.deepEqual(await user.page.getByRole("navigation").getByRole("link").allTextContents(), ["Handlers"]);
  await user.clicks("Sign out");
  await signIn("work");
  await user.isAt("Your token cannot see this page");
  assert.deepEqual(refused, []);
});

scenario("an empty namespace shows a command that has its name and needs a token", async (host, user) => {
  const token = create(host, "admin", "Bob's shop");
  const reply = await user.open("");
  assert.match(reply.headers()["content-security-policy"], /default-src 'none'/);
  await user.enters("Token", token);
  await user.sees(`stepwell run hello --url ${host.url} --namespace='Bob'\\''s shop' --token YOUR_TOKEN`);
});

scenario("when the host goes away the page says so, moves nothing, and then catches up", async (host, user) => {
  await host.start("order", [wait("go"), step("ship")]);
  await user.open("#/run?id=order");
  await user.sees("wait.started");
  const before = await user.button("Cancel").boundingBox();
  await host.kill();
  await user.sees(/The host does not answer\. What you see is from \d\d:\d\d:\d\d\./);
  assert.deepEqual(await user.button("Cancel").boundingBox(), before);
  host.command("send", "order", "go");
  await host.serve();
  await user.sees("run.completed", "Journal");
  await user.sees("Completed in");
  await user.seesNo("The host does not answer");
  assert.equal(String(await user.page.locator(".journal > :first-child").allTextContents()), "1,2,3,4,5,6,7");
});

scenario("a host that hangs is noticed, and traps nobody in a dialog", async (host, user) => {
  await host.start("order", [wait("go")]);
  await user.open("#/run?id=order");
  await user.sees("Waiting for an event");
  await user.clicks("Send an event");
  host.process.kill("SIGSTOP");
  await user.clicks("Send", user.dialog);
  await user.sees("Waiting for the host.", user.dialog);
  await user.page.keyboard.press("Escape");
  await user.dialog.waitFor({ state: "detached" });
  await user.sees("The host is slow to answer. What you see is from");
  host.process.kill("SIGCONT");
  await user.sees("Completed in");
  await user.seesNo("What you see is from");
});

scenario("a proxy's page in place of one reply marks the page as stale", async (host, user) => {
  await host.start("order", [wait("go")]);
  await user.open("#/runs");
  await user.lists(["order"]);
  await user.page.route("**/v1/runs?*", (route) =>
    route.fulfill({ contentType: "text/html", body: "<h1>Sign in</h1>" }),
  );
  await user.sees("Something other than the host answers");
  await user.page.waitForResponse("**/whoami");
  assert.match(await user.page.locator(".outage").textContent(), /What you see is from/);
  await user.page.unrouteAll();
  await user.seesNo("Something other than the host answers");
});
