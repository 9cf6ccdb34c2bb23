import type { VNode } from "preact";
import { getAll, post, url } from "../api.ts";
import { useLive } from "../live.ts";
import { Badge, Heading, Line, Loaded, Problem, RunLink, RunsLink, Warning } from "../parts/basics.tsx";
import { Button, type Call, useCall } from "../parts/button.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { may } from "../session.ts";
import type { Schedule } from "../types.ts";
import { exactSpan, relative } from "../words.ts";

export function Schedules(): VNode {
  const schedules = useLive<Schedule[]>("v1/schedules", getAll, { everyMs: 3000 });
  const call = useCall();
  const columns: Column<Schedule>[] = [
    ["Schedule", 3, ({ name }) => name],
    ["When", 4, when],
    ["State", 4, standing],
    ["Next ticks", 5, ticks],
    ["Runs", 4, runs],
    ["", 3, (schedule) => may("operate") && buttons(schedule, call)],
  ];
  return (
    <>
      <Heading title="Schedules" />
      <Loaded live={schedules}>
        {(items) => (
          <div class="card">
            <Table items={items} keyOf={({ name }) => name} columns={columns} gone="deleted">
              <p class="quiet">
                None yet. Add one with <code>stepwell schedule add</code>.
              </p>
            </Table>
            <Problem text={call.problem?.message} />
          </div>
        )}
      </Loaded>
    </>
  );
}

/** A cron line may name the zone itself. */
function zoneOf({ cron, time_zone }: Schedule["settings"]): string {
  return /^\s*(?:CRON_)?TZ=["']*([^\s"']+)/.exec(cron ?? "")?.[1] ?? time_zone ?? "UTC";
}

function when({ settings, warning }: Schedule): VNode {
  const { handler, cron, every_ms } = settings;
  return (
    <>
      <div>{cron ? <code>{cron}</code> : every_ms && `Every ${exactSpan(every_ms)}`}</div>
      <div class="quiet">
        Starts {handler}. Times are in {zoneOf(settings)}.
      </div>
      <Warning text={warning && `Warning: ${warning}`} />
    </>
  );
}

function standing({ paused, skipping, next_ticks: [next] }: Schedule): VNode {
  const words = (): [tone: string, state: string, reason: string] => {
    if (paused) return ["paused", "paused", "It starts no runs."];
    if (!next) return ["failed", "not ticking", "It has no next tick."];
    if (skipping) return ["paused", "skipping ticks", "Its last run is still open."];
    return ["completed", "active", Date.parse(next) < Date.now() ? "A tick is due." : `It ticks ${relative(next)}.`];
  };
  const [tone, state, reason] = words();
  return (
    <>
      <Badge tone={tone}>{state}</Badge>
      <Line>{reason}</Line>
    </>
  );
}

/** The host's list of zones may be newer than the browser's, and then the ticks are in UTC, and say so. */
function formatIn(timeZone: string): Intl.DateTimeFormat {
  const day = { weekday: "short", day: "numeric", month: "short", year: "numeric" } as const;
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" } as const;
  try {
    return new Intl.DateTimeFormat("en-GB", { ...day, ...time, timeZone });
  } catch {
    return formatIn("UTC");
  }
}

function ticks({ next_ticks, settings }: Schedule): VNode {
  const format = formatIn(zoneOf(settings));
  return (
    <div class="ticks">
      {next_ticks.map((tick) => (
        <Line key={tick}>{format.format(new Date(tick))}</Line>
      ))}
    </div>
  );
}

function runs({ name, last_run }: Schedule): VNode {
  return (
    <>
      <Line title={last_run ?? undefined}>{last_run ? <RunLink id={last_run} /> : "None yet"}</Line>
      <RunsLink to={{ label: `schedule=${name}` }}>All its runs</RunsLink>
    </>
  );
}

/** Each verb has a button of its own, so a second click cannot undo the first. */
function buttons({ name, paused }: Schedule, call: Call): VNode {
  const press = (verb: string): Promise<void> => call.run(() => post(url`v1/schedules/${name}/${verb}`));
  return (
    <div class="buttons">
      <Button tone="small" isOff={paused || call.isBusy} onPress={() => press("pause")}>
        Pause
      </Button>
      <Button tone="small" isOff={!paused || call.isBusy} onPress={() => press("resume")}>
        Resume
      </Button>
    </div>
  );
}
