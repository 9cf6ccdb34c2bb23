/** A fresh folder, and the processes of the one system that runs in it. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const APPS = "tests/handlers/peers";

/** Polls until `check` gives a true value. Only while a system is `starting` does an error mean "not yet". */
export async function until<T>(check: () => Promise<T>, starting = false): Promise<T> {
  for (const deadline = Date.now() + 60_000; ; await sleep(starting ? 10 : 5)) {
    const value = await check().catch((error) => {
      if (!starting || Date.now() > deadline) throw error;
    });
    if (value) return value;
  }
}

function field(status: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
}

/** The kernel's status text for each process in the groups of `leaders` that has not fully ended. */
function statuses(leaders: ChildProcess[]): string[] {
  const read = (pid: string): string => {
    try {
      return fs.readFileSync(`/proc/${pid}/status`, "utf8");
    } catch {
      return "";
    }
  };
  const isOurs = (status: string): boolean => leaders.some(({ pid }) => pid === field(status, "NSpgid"));
  const isAlive = (status: string): boolean => field(status, "VmRSS") > 0 || field(status, "Threads") > 1;
  return fs.readdirSync("/proc").filter(Number).map(read).filter(isOurs).filter(isAlive);
}

export class Site {
  /** Where the system is installed. */
  readonly home: string;
  readonly #folder: string;
  /** Each leads a process group of its own, so its id names its whole tree. */
  readonly #children: ChildProcess[] = [];
  #server?: ChildProcess;

  constructor(name: string) {
    this.home = `${process.env.PEERS_HOME}/${name}`;
    fs.mkdirSync(this.home, { recursive: true });
    this.#folder = fs.mkdtempSync(`${this.home}/data-`);
    fs.cpSync(APPS, this.#folder, { recursive: true });
  }

  /** Adds a file to the apps in the folder. */
  copy(path: string): void {
    fs.copyFileSync(path, `${this.#folder}/${basename(path)}`);
  }

  launch(command: string, words: string[], variables: Record<string, string> = {}): void {
    const [cwd, log] = [this.#folder, fs.openSync(`${this.#folder}/log`, "a")];
    const env = { PATH: process.env.PATH, HOME: cwd, TMPDIR: cwd, DO_NOT_TRACK: "1", ...variables };
    const child = spawn("setpriv", ["--pdeathsig", "TERM", command, ...words], {
      cwd,
      env,
      detached: true,
      stdio: ["ignore", log, log],
    });
    this.#children.push(child);
    child.on("exit", (code, signal) => {
      if (this.#children.includes(child)) throw new Error(`${command} ended: ${code ?? signal}`);
    });
  }

  /** Gives a URL. The server lasts until its input ends, and does not count in `mib`. */
  async database(kind: "postgres" | "redis"): Promise<string> {
    const server = spawn(`scripts/${kind}`, { stdio: ["pipe", "pipe", "inherit"] });
    this.#server = server;
    return `${String((await once(server.stdout, "data"))[0]).trim()}${kind === "postgres" ? "/postgres" : ""}`;
  }

  mib(): number {
    return statuses(this.#children).reduce((sum, status) => sum + field(status, "VmRSS") / 1024, 0);
  }

  /** Unlike `mib`, this counts a page once, however many of the system's instances or processes share it. */
  proportionalMib(): number {
    const rollup = (status: string): string => fs.readFileSync(`/proc/${field(status, "Pid")}/smaps_rollup`, "utf8");
    return statuses(this.#children).reduce((sum, status) => sum + field(rollup(status), "Pss") / 1024, 0);
  }

  log(): string {
    return fs.existsSync(`${this.#folder}/log`) ? fs.readFileSync(`${this.#folder}/log`, "utf8").slice(-3000) : "";
  }

  close(): void {
    this.#server?.stdin?.end();
    const leaders = this.#children.splice(0);
    for (const leader of leaders) if (leader.pid && statuses([leader]).length > 0) process.kill(-leader.pid, "SIGKILL");
    // Until their files are free.
    for (const deadline = Date.now() + 30_000; statuses(leaders).length > 0 && Date.now() < deadline; );
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }
}
