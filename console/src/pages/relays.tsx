import type { VNode } from "preact";
import { getAll, post, url } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import { Badge, Card, Heading, Loaded, Problem, Time } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { Dialog, openDialog } from "../parts/dialog.tsx";
import { useCut } from "../parts/reasons.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { link } from "../route.ts";
import { inNamespace, may, namespace } from "../session.ts";
import { useSteady } from "../steady.ts";
import type { Relay } from "../types.ts";
import { count } from "../words.ts";

type SetAside = Relay["latest_set_aside"][number];

const STATES: Record<Relay["state"], [word: string, meaning: string]> = {
  healthy: ["healthy", "No delivery is failing."],
  failing: ["failing", "Its last delivery failed, or was refused."],
  open: ["breaker open", "Its deliveries keep failing, so it only probes until one succeeds."],
  absent: ["no host", "No host delivers to it. Put it back in stepwell.toml, or delete it."],
};

export function useRelays(everyMs: number): Live<Relay[]> {
  return useLive<Relay[]>(may("host") ? "v1/relays" : null, getAll, { everyMs, cost: "list" });
}

/** A relay that delivers is still in trouble while it has entries that never arrived. */
export function troubleOf({ state, set_aside }: Relay): string | undefined {
  if (state !== "healthy") return STATES[state][0];
  return set_aside > 0 ? `${count(set_aside, "entry", "entries")} set aside` : undefined;
}

export function Relays(): VNode {
  const relays = useRelays(2000);
  const [held] = useSteady(relays.value ?? [], ({ name }) => name);
  return (
    <>
      <Heading title="Relays" />
      <Loaded live={relays}>
        {() =>
          held.length > 0 ? (
            held.map(({ key, item, isGone }) => <RelayCard key={key} relay={item} isGone={isGone} />)
          ) : (
            <p class="empty">
              No relays. They are set in <code>stepwell.toml</code>, and serve all namespaces.
            </p>
          )
        }
      </Loaded>
    </>
  );
}

function runOf(entry: SetAside): VNode {
  const isHere = entry.namespace === namespace;
  const page = link("run", { id: entry.run });
  return (
    <>
      <a class="id" href={isHere ? page : inNamespace(entry.namespace, page)}>
        {entry.run}
      </a>
      {!isHere && ` in “${entry.namespace}”`}
    </>
  );
}

const COLUMNS: Column<SetAside>[] = [
  ["Run", 3, runOf],
  ["Entry", 1, ({ seq }) => seq],
  ["Set aside", 1, ({ at }) => <Time at={at} />],
  ["Why", 5, ({ error }) => error],
];

function RelayCard({ relay, isGone }: { relay: Relay; isGone: boolean }): VNode {
  const { name, state, backlog, error, set_aside, latest_set_aside } = relay;
  const [shown, more] = useCut(latest_set_aside);
  const trouble = isGone ? "deleted" : troubleOf(relay);
  const redeliver = (
    <Button isOff={isGone || set_aside === 0} onPress={() => openDialog(<RedeliverDialog relay={relay} />)}>
      Deliver again
    </Button>
  );
  return (
    <Card title={name} aside={redeliver}>
      <p>
        <Badge tone={trouble ? "failed" : "completed"}>{trouble ?? STATES[state][0]}</Badge> {STATES[state][1]}
      </p>
      <p>
        Its backlog is {count(backlog, "run")}, and it has set aside {count(set_aside, "entry", "entries")}.
      </p>
      <Problem text={error && `The last error: ${error}`} />
      <Table
        items={shown}
        keyOf={(entry) => JSON.stringify([entry.namespace, entry.run, entry.seq])}
        columns={COLUMNS}
        gone="no longer among the latest set aside"
      />
      {more}
      {set_aside > latest_set_aside.length && (
        <p class="quiet">Only the latest {latest_set_aside.length} are listed.</p>
      )}
    </Card>
  );
}

function RedeliverDialog({ relay: { name, set_aside } }: { relay: Relay }): VNode {
  return (
    <Dialog
      title={`Deliver again what ${name} has set aside?`}
      verb="Deliver again"
      act={() => post(url`v1/relays/${name}/redeliver`)}
    >
      <p>
        That is {count(set_aside, "entry", "entries")} now, in all namespaces, and any that it sets aside before you
        confirm. Each arrives after the later entries of its run.
      </p>
    </Dialog>
  );
}
