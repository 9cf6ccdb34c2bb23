/** The host pools the connections. An agent is left with its options, its hooks and its limit on open requests. */

import { currentFrame, ROOT } from "../../../../src/frame.ts";
import { runInSavedFrame } from "../../../../src/sides.ts";
import EventEmitter from "../../events.ts";
import { type RequestOptions, refuseUnsupported } from "./options.ts";
import type { ClientRequest } from "./request.ts";
import { RequestSocket } from "./socket.ts";

export type Connected = (error: unknown, socket?: unknown) => void;

interface Line {
  open: number;
  waiting: Set<() => void>;
}

/** By attempt, agent and origin. An attempt can end with its requests open, which must not hold up later ones. */
const lines = new WeakMap<object, WeakMap<Agent, Map<string, Line>>>();

function lineFor(agent: Agent, name: string): Line {
  const owner = currentFrame().owner ?? ROOT;
  const agents = lines.get(owner) ?? new WeakMap<Agent, Map<string, Line>>();
  const origins = agents.get(agent) ?? new Map<string, Line>();
  const line = origins.get(name) ?? { open: 0, waiting: new Set() };
  lines.set(owner, agents.set(agent, origins.set(name, line)));
  return line;
}

/** Calls `start` once fewer than `limit` requests of the line are open. */
function enter(line: Line, limit: number, request: ClientRequest, start: () => void): void {
  const frame = currentFrame();
  const open = (): void => {
    line.waiting.delete(open);
    line.open++;
    runInSavedFrame(frame, start);
  };
  request.once("close", () => {
    if (line.waiting.delete(open)) return;
    line.open--;
    line.waiting.values().next().value?.();
  });
  if (line.open < limit) open();
  else line.waiting.add(open);
}

/** Calls a `createConnection`, which may return its socket, pass it to the callback, or do both. */
export function connectWith(create: (connected: Connected) => unknown, connected: Connected): void {
  let isDone = false;
  const once: Connected = (error, socket) => {
    if (isDone) return;
    isDone = true;
    connected(error, socket);
  };
  try {
    const socket = create(once);
    if (socket) once(null, socket);
  } catch (error) {
    once(error);
  }
}

// A subclass that opens its own connection, as a proxy's agent does, reaches `net` or `tls` and fails there by name.
class Methods extends EventEmitter {
  declare protocol: string;
  declare defaultPort: number;
  declare options: RequestOptions;
  declare maxSockets: number;
  declare maxTotalSockets: number;

  getName({ host = "localhost", port = "" }: RequestOptions = {}): string {
    return `${host}:${port}:`;
  }

  addRequest(request: ClientRequest, given: RequestOptions): void {
    const options = { ...given, ...this.options, timeout: given.timeout ?? this.options.timeout } as RequestOptions;
    const start = (): void => this.createSocket(request, options, (error, socket) => request.onSocket(socket, error));
    const limited = (name: string, limit: number, next: () => void): void =>
      limit < Number.POSITIVE_INFINITY ? enter(lineFor(this, name), limit, request, next) : next();
    limited(this.getName(options), this.maxSockets, () => limited("", this.maxTotalSockets, start));
  }

  createSocket(_request: ClientRequest, options: RequestOptions, connected: Connected): void {
    connectWith((once) => this.createConnection(options, once), connected);
  }

  createConnection(options: RequestOptions, _connected?: Connected): unknown {
    refuseUnsupported(options);
    return new RequestSocket(options);
  }

  keepSocketAlive(): boolean {
    return true;
  }

  reuseSocket(): void {}

  /** An agent has no idle sockets to close. */
  destroy(): void {}
}

export type Agent = Methods;
export type AgentClass = new (options?: RequestOptions) => Agent;

/** The result is not a class, since old packages extend it with `Agent.call(this)`. */
export function defineAgent(
  protocol: string,
  defaultPort: number,
  parent: { prototype: object } = Methods,
): AgentClass {
  function Agent(this: Agent, given?: RequestOptions | null): Agent {
    const options = given ?? {};
    if (!(this instanceof Agent)) return Reflect.construct(Agent, [options]);
    Reflect.apply(EventEmitter, this, []);
    return Object.assign(this, {
      ...{ protocol, defaultPort, options: { ...options }, requests: {}, sockets: {}, freeSockets: {} },
      keepAlive: options.keepAlive ?? false,
      keepAliveMsecs: options.keepAliveMsecs ?? 1000,
      maxSockets: options.maxSockets || Agent.defaultMaxSockets,
      maxTotalSockets: options.maxTotalSockets || Number.POSITIVE_INFINITY,
      maxFreeSockets: options.maxFreeSockets ?? 256,
    });
  }
  Agent.defaultMaxSockets = Number.POSITIVE_INFINITY;
  Object.setPrototypeOf(Agent.prototype, parent.prototype);
  return Agent as unknown as AgentClass;
}
