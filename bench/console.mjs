// How long the console takes to open, from a fresh browser context to the first frame that has the text.

import { launch } from "../console/tests/browser.mjs";
import { Host } from "../tests/support/host.mjs";

const [RUNS, STEPS, CLIENTS, ROUNDS] = [100_000, 10_000, 64, 5];

const [host, browser] = [await new Host().serve(), await launch()];
try {
  host.deploy("steps", "bench-steps-rust", "--edition", process.env.EDITION ?? "2");
  let started = 0;
  const client = async () => {
    while (started++ < RUNS) await host.call("POST", "runs?wait=1m", { handler: "steps", input: 3 });
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  await host.call("POST", "runs?wait=1m", { handler: "steps", id: "long", input: STEPS });
  for (const [name, place, text] of [
    ["the list", "", "Completed in"],
    ["a long run", "#/run?id=long", "10,000 operations"],
  ]) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      const page = await browser.newPage();
      await page.goto(`${host.url}/${place}`, { waitUntil: "commit" });
      const shown = await page.waitForFunction(
        (text) => document.body?.textContent.includes(text) && performance.now(),
        text,
      );
      times.push(await shown.jsonValue());
      await page.close();
    }
    console.log(
      `${name}: ${times
        .sort((left, right) => left - right)
        .map(Math.round)
        .join(", ")} ms`,
    );
  }
} finally {
  await browser.close();
  await host.close();
}
