import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium || true"], { encoding: "utf8" }).trim();
  // A Mac has no such command, and Playwright knows where Chrome is installed.
  const browser = executablePath ? { executablePath } : { channel: "chrome" };
  return chromium.launch({ ...browser, args: ["--disable-gpu", "--disable-quic"] });
}
