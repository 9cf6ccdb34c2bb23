import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getAll, post, url } from "../api.ts";
import { sinceOpened, useCurrentVersion, useHandlers } from "../handlers/current.ts";
import { UpgradeDialog, UpgradeReport, upgrade } from "../handlers/upgrade.tsx";
import { useLive } from "../live.ts";
import { Badge, Card, Heading, Loaded, Problem, RunsLink, Time } from "../parts/basics.tsx";
import { Button, useCall } from "../parts/button.tsx";
import { Dialog, openDialog } from "../parts/dialog.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { may } from "../session.ts";
import { useSteady } from "../steady.ts";
import type { Version } from "../types.ts";

/** Older versions are shown too, if they are current or have open runs. */
const NEWEST_SHOWN = 5;

export function Handlers(): VNode {
  const handlers = useHandlers();
  const [held] = useSteady(handlers.value ?? [], ({ handler }) => handler);
  return (
    <>
      <Heading title="Handlers" />
      <Loaded live={handlers}>
        {() =>
          held.length > 0 ? (
            held.map(({ key }) => <Handler key={key} name={key} />)
          ) : (
            <p class="empty">
              No handlers yet. Add one with <code>stepwell deploy</code>.
            </p>
          )
        }
      </Loaded>
    </>
  );
}

function Handler({ name }: { name: string }): VNode {
  const versions = useLive<Version[]>(url`v1/handlers/${name}/versions`, getAll, { everyMs: 3000, cost: "list" });
  const call = useCall();
  const to = versions.value?.find(({ current }) => current)?.version ?? 0;
  const behind = versions.value?.reduce((sum, { current, open_runs = 0 }) => sum + (current ? 0 : open_runs), 0) ?? 0;
  const isOff = behind === 0 || call.isBusy;
  const buttons = may("deploy") && (
    <div class="buttons">
      <Button isOff={isOff} onPress={() => call.run(() => upgrade(name, to, true))}>
        Dry run
      </Button>
      <Button
        tone="primary"
        isOff={isOff}
        onPress={() => openDialog(<UpgradeDialog handler={name} to={to} runs={behind} />)}
      >
        Upgrade open runs
      </Button>
    </div>
  );
  return (
    <Card title={name} aside={buttons}>
      <Loaded live={versions}>{(items) => <Versions versions={items} current={to} />}</Loaded>
      <Problem text={call.problem?.message} />
      <div role="status">
        <UpgradeReport handler={name} current={to} />
      </div>
    </Card>
  );
}

/** Oldest first, so that a deploy adds its row at the end. */
function Versions({ versions, current }: { versions: Version[]; current: number }): VNode {
  const [showsAll, setShowsAll] = useState(false);
  const [picked] = useState(() => new Set<number>());
  for (const [index, { version, open_runs }] of versions.entries())
    if (showsAll || index < NEWEST_SHOWN || version === current || open_runs) picked.add(version);
  const switchTo = ({ handler, version }: Version): VNode | false =>
    may("deploy") && (
      <Button
        tone="small"
        isOff={version === current}
        onPress={() => openDialog(<SwitchDialog handler={handler} from={current} to={version} />)}
      >
        Make current
      </Button>
    );
  const openRuns = ({ handler, version, open_runs }: Version): VNode => (
    <RunsLink amount={open_runs} to={{ handler, version, ended: "false" }} />
  );
  const columns: Column<Version>[] = [
    [
      "Version",
      1,
      ({ version }) => (
        <>
          v{version} {version === current && <Badge tone="completed">current</Badge>}
        </>
      ),
    ],
    ["Edition", 1, ({ deployment }) => deployment.edition],
    ["Open runs", 1, openRuns],
    ["Deployed", 1, ({ created_at }) => <Time at={created_at} />],
    ["Component", 1, ({ deployment }) => <code>{deployment.component.slice(0, 12)}</code>],
    ["", 1, switchTo],
  ];
  const shown = versions.filter(({ version }) => picked.has(version)).reverse();
  return (
    <>
      <Table key={showsAll} items={shown} keyOf={({ version }) => String(version)} columns={columns} />
      {shown.length < versions.length && (
        <Button tone="small" onPress={() => setShowsAll(true)}>
          Show all {versions.length} versions
        </Button>
      )}
    </>
  );
}

function SwitchDialog({ handler, from, to }: { handler: string; from: number; to: number }): VNode {
  return (
    <Dialog
      title={`Give new runs of ${handler} version ${to}, in place of ${from}?`}
      verb={to < from ? `Roll back to version ${to}` : `Use version ${to}`}
      outdated={sinceOpened(from, useCurrentVersion(handler))}
      act={() => post(url`v1/handlers/${handler}/rollback`, { to, expect: { version: from } })}
    >
      <p>Open runs stay on the version that they have, until you upgrade them.</p>
    </Dialog>
  );
}
