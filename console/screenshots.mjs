// Takes a picture of every page of a made-up shop: light, dark, and at a phone's width. It needs `scripts/build`.
// The pictures go to target/screenshots, and the manual's two to docs.

import fs from "node:fs";
import { Host } from "../tests/support/host.mjs";
import { launch } from "./tests/browser.mjs";
import { fillShop, PAGES } from "./tests/shop.mjs";

const FOLDER = "target/screenshots";
const DESK = { width: 1280, height: 900 };
const LOOKS = {
  light: { viewport: DESK },
  dark: { viewport: DESK, colorScheme: "dark" },
  phone: { viewport: { width: 360, height: 740 }, isMobile: true },
};

const host = await new Host().serve();
const browser = await launch();
try {
  await fillShop(host, 2000);
  for (const [look, device] of Object.entries(LOOKS)) {
    const page = await (await browser.newContext(device)).newPage();
    for (const [name, place, text] of PAGES) {
      await page.goto(`${host.url}/${place}`);
      await page.getByText(text).first().waitFor({ state: "attached" });
      await page.waitForTimeout(500);
      await page.screenshot({ path: `${FOLDER}/${name}-${look}.png`, fullPage: true });
    }
  }
  fs.copyFileSync(`${FOLDER}/overview-light.png`, "docs/console.png");
  fs.copyFileSync(`${FOLDER}/run-light.png`, "docs/console-run.png");
} finally {
  await browser.close();
  await host.close();
}
