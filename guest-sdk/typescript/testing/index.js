// Gives each test a host, and repeats the test with crashes.

import { resolve } from "node:path";
import { Driver } from "./driver.js";
import { addNotes, callerFile, pathOf, refuseUnknown, thrownAt } from "./errors.js";
import { makeHost } from "./host.js";
import { Session } from "./session.js";

export { Failure } from "./errors.js";

/** @type {typeof import("./api.js").withHost} */
export async function withHost(test, options = {}) {
  const { project, manifest, handlers = [], env, config = {}, throttles = {}, crashes, ...others } = options;
  refuseUnknown(others);
  const site = new Error();
  for (const [name, value] of Object.entries(config)) {
    if (typeof value !== "string") throw thrownAt(new TypeError(`\`config.${name}\` is no string; quote it`), site);
  }
  const near = [callerFile(site) ?? [], "."].flat().map((path) => resolve(path));
  const paths = { project: project && pathOf(project), manifest: manifest && pathOf(manifest) };
  const open = { ...paths, near, handlers: handlers.map(pathOf), env, config, throttles };
  const driver = Driver.take();

  /** @type {(crash_at?: number) => Promise<import("./session.js").Closed>} */
  const execute = async (crash_at) => {
    const session = new Session(driver, site);
    await session.command({ open: { ...open, crash_at } }, site);
    try {
      await test(makeHost(session));
    } catch (error) {
      session.failures.push(error);
    }
    const closed = await session.close();
    if (session.failures.length > 0) throw addNotes(session.failures[0], [...closed.notes, ...session.stubs.notes()]);
    return closed;
  };

  try {
    const first = await execute();
    if (!crashes) return;
    if (first.too_large) throw thrownAt(new Error(first.too_large), site);
    for (const place of first.crashes) await execute(place);
  } finally {
    driver.giveBack();
  }
}
