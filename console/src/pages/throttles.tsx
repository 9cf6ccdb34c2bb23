import type { VNode } from "preact";
import { getAll } from "../api.ts";
import { useLive } from "../live.ts";
import { Heading, Loaded, RunsLink, Time } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { openDialog } from "../parts/dialog.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { rateInWords, ThrottleDialog } from "../parts/throttle.tsx";
import { may } from "../session.ts";
import type { Throttle } from "../types.ts";
import { figure } from "../words.ts";

function edit(throttle: Throttle): VNode | false {
  return (
    may("operate") && (
      <Button tone="small" onPress={() => openDialog(<ThrottleDialog name={throttle.name} seen={throttle} />)}>
        Edit
      </Button>
    )
  );
}

const COLUMNS: Column<Throttle>[] = [
  ["Throttle", 2, ({ name }) => name],
  ["Rate", 2, ({ rate }) => (rate ? rateInWords(rate) : "No limit")],
  ["At once", 1, ({ concurrency }) => (concurrency ? figure(concurrency) : "No limit")],
  ["Running", 1, ({ running }) => figure(running)],
  ["Waiting", 1, ({ name, waiting }) => <RunsLink amount={waiting} to={{ throttle: name }} />],
  ["Oldest wait", 2, ({ oldest_at }) => (oldest_at ? <Time at={oldest_at} /> : "None")],
  ["", 1, edit],
];

export function Throttles(): VNode {
  const throttles = useLive<Throttle[]>("v1/throttles", getAll, { everyMs: 2000, cost: "list" });
  return (
    <>
      <Heading title="Throttles">
        {may("operate") && <Button onPress={() => openDialog(<ThrottleDialog />)}>Add a throttle</Button>}
      </Heading>
      <Loaded live={throttles}>
        {(items) => (
          <div class="card">
            <Table items={items} keyOf={({ name }) => name} columns={COLUMNS} gone="deleted">
              <p class="quiet">None yet. A throttle keeps the steps that name it within a vendor’s limit.</p>
            </Table>
          </div>
        )}
      </Loaded>
    </>
  );
}
