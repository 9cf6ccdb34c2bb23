import type { VNode } from "preact";
import { get } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import { Badge, Heading, Line, Loaded, RunsLink } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import type { List, Queue } from "../types.ts";
import { figure, relative } from "../words.ts";

export function useQueues(everyMs: number): Live<Queue[]> {
  // The route has one page, and takes no limit.
  const read = async (path: string, signal: AbortSignal): Promise<Queue[]> =>
    (await get<List<Queue>>(path, signal)).items;
  return useLive("v1/queues", read, { everyMs, cost: "list" });
}

/** Says why the queue's next task will not be claimed, if it will not. */
export function starvation({ waiting, workers, next_task }: Queue): string | undefined {
  if (waiting === 0) return undefined;
  if (workers.length === 0) return "no worker";
  const isTaken = workers.some(({ tasks }) => !tasks || tasks.includes(next_task ?? ""));
  return isTaken ? undefined : `no worker for “${next_task}”`;
}

function standing(queue: Queue): VNode {
  const trouble = starvation(queue);
  const isBusy = queue.waiting + queue.claimed > 0;
  return (
    <Line title={trouble}>
      <Badge tone={trouble ? "failed" : isBusy ? "running" : "pending"}>
        {trouble ?? (isBusy ? "working" : "idle")}
      </Badge>
    </Line>
  );
}

function workers({ workers }: Queue): VNode[] | string {
  const listed = workers.map(({ name, tasks }) => (
    <div key={name}>
      {name} <span class="quiet">takes {tasks?.join(", ") ?? "every task"}</span>
    </div>
  ));
  return listed.length > 0 ? listed : "None";
}

const COLUMNS: Column<Queue>[] = [
  ["Queue", 3, ({ name }) => name],
  ["State", 4, standing],
  ["Waiting", 2, ({ name, waiting }) => <RunsLink amount={waiting} to={{ queue: name }} />],
  ["Claimed", 2, ({ claimed }) => figure(claimed)],
  ["Oldest task", 3, ({ oldest_at }) => <Line>{oldest_at ? relative(oldest_at) : "None"}</Line>],
  ["Next task", 3, ({ next_task }) => <Line>{next_task ?? "None"}</Line>],
  ["Workers", 6, workers],
];

export function Queues(): VNode {
  return (
    <>
      <Heading title="Queues" />
      <Loaded live={useQueues(2000)}>
        {(items) => (
          <div class="card">
            <Table items={items} keyOf={({ name }) => name} columns={COLUMNS} gone="no tasks or workers now">
              <p class="quiet">No queue has a task or a worker. One appears when a handler calls a worker.</p>
            </Table>
          </div>
        )}
      </Loaded>
    </>
  );
}
