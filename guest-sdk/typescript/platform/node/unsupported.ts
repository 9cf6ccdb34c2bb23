/** What Node.js has and a handler cannot have. Each such export can be imported, and fails by name when it is used. */

const SOCKETS = "a handler has no sockets; call an HTTP API with `fetch`, or have a worker do this, with `ctx.call`";
const FILES = "a handler has no files; import the data so that it is bundled, or read a URL or a blob in a step";
const PROCESSES = "a handler cannot start processes or threads; use `ctx.child`, or call a worker with `ctx.call`";
const SERVERS = "a handler cannot listen for requests; use `ctx.createHook` and `ctx.waitForEvent`";
const MACHINE = "a run moves between hosts, so it cannot see its machine; put what it needs in the config";
const OTHER = "use a package that is made for edge runtimes, or have a worker do this, with `ctx.call`";

/** By the name of an export, or else of its module. */
const REMEDIES: Record<string, string> = {
  child_process: PROCESSES,
  cluster: PROCESSES,
  dgram: SOCKETS,
  dns: "the host resolves names; give the name to `fetch`, or ask a DNS-over-HTTPS service",
  fs: FILES,
  http2: "the host chooses the version of HTTP; use `fetch` or `node:https`",
  net: SOCKETS,
  os: MACHINE,
  tls: SOCKETS,
  vm: "use `new Function`, or put the code in the handler's source",
  worker_threads: PROCESSES,
  "process.abort": "throw a `Failure` to fail the run",
  "process.chdir": FILES,
  "process.exit": "return from the handler, or throw a `Failure` to fail the run",
  "process.stdin": "a handler's input is its second argument",
};

export type UnsupportedError = Error & { code: "ERR_UNSUPPORTED" };

/** The error for `name`, such as "net.connect". */
export function unsupportedError(name: string, remedy: string = remedyFor(name)): UnsupportedError {
  const error = new Error(`${name} is not supported in a Stepwell handler: ${remedy}`);
  return Object.assign(error, { code: "ERR_UNSUPPORTED" as const });
}

function remedyFor(name: string): string {
  if (/\.(create\w*)?Server(Response)?$/.test(name)) return SERVERS;
  const [module = "", member] = name.split(".");
  return REMEDIES[`${module}.${member}`] ?? REMEDIES[module.replace("/promises", "")] ?? OTHER;
}

/** A function, or a class, that fails when it is called. It can still be subclassed or promisified. */
export function unsupported(name: string, remedy?: string): (...values: unknown[]) => never {
  function fail(): never {
    const error = unsupportedError(name, remedy);
    if (!new.target && /[./]promises\./.test(name)) return Promise.reject(error) as never;
    throw error;
  }
  return Object.defineProperty(fail, "name", { value: name.slice(name.lastIndexOf(".") + 1) });
}

/** An object of such functions. `names` are separated by spaces. */
export function unsupportedMembers(owner: string, names: string): Record<string, (...values: unknown[]) => never> {
  return Object.fromEntries(names.split(" ").map((name) => [name, unsupported(`${owner}.${name}`)]));
}
