// What the console's tests share: a host with the probe deployed, and people who each have a browser of their own.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { launch } from "./browser.mjs";

const browser = await launch();
after(() => browser.close());

export const PHONE = { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };
export const wait = (type, more) => ({ op: "wait", type, ...more });
export const step = (name, more) => ({ op: "step", name, value: name, ...more });
export const failing = (name, more) => step(name, { fail: 1, permanent: true, on_failure: [], ...more });

class User {
  constructor(page, url, faults) {
    Object.assign(this, { page, url, faults, dialog: page.getByRole("dialog") });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => request.url().includes(url) || faults.push(request.url()));
  }

  async newTab() {
    return new User(await this.page.context().newPage(), this.url, this.faults);
  }

  open(place) {
    return this.page.goto(`${this.url}/${place}`);
  }

  /** A string names a region, such as a card. */
  #in(place = this.page) {
    return typeof place === "string" ? this.page.getByRole("region", { name: place, exact: true }) : place;
  }

  sees(text, place) {
    return this.#in(place).getByText(text).filter({ visible: true }).first().waitFor();
  }

  seesNo(text, place) {
    return this.#in(place).getByText(text).first().waitFor({ state: "hidden" });
  }

  button(name, place) {
    return this.#in(place).getByRole("button", { name, exact: true });
  }

  clicks(name, place) {
    return this.button(name, place).click();
  }

  follows(name, place) {
    return this.#in(place).getByRole("link", { name, exact: true }).first().click();
  }

  async enters(label, text) {
    await this.page.getByLabel(label, { exact: true }).fill(text);
    await this.page.keyboard.press("Enter");
  }

  isAt(title) {
    return this.page.getByRole("heading", { level: 1, name: title, exact: true }).waitFor();
  }

  card(text) {
    return this.page.getByRole("article").filter({ hasText: text });
  }

  row(text) {
    return this.page.getByRole("row").filter({ hasText: text });
  }

  /** Waits until the list of runs has exactly these ids, in this order. */
  async lists(ids) {
    const matches = (ids) => String(Array.from(document.querySelectorAll("tbody a.id"), (a) => a.textContent)) === ids;
    await this.page.waitForFunction(matches, String(ids));
  }

  /** Points at a button now, and returns the click that comes later at that same spot. */
  async aimsAt(button) {
    const { x, y, width, height } = await button.boundingBox();
    return () => this.page.mouse.click(x + width / 2, y + height / 2);
  }

  /** Holds up the page's next request to such a URL until `meanwhile` has happened. */
  losesRace(url, meanwhile) {
    return this.page.route(url, (route) => meanwhile().then(() => route.continue()), { times: 1 });
  }
}

/** `join` adds a person. Any exception, breach of the policy or request to elsewhere fails the test. */
export function scenario(name, body, device = {}) {
  test(name, async () => {
    const host = await new Host().serve();
    const contexts = [];
    const faults = [];
    const join = async (own = device) => {
      contexts.push(await browser.newContext(own));
      return new User(await contexts.at(-1).newPage(), host.url, faults);
    };
    try {
      host.deploy("probe", "probe-rust", "--allow-queue=default", "--edition=2");
      await body(host, await join(), join);
      assert.deepEqual(faults, []);
    } finally {
      for (const context of contexts) await context.close();
      await host.close();
    }
  });
}
