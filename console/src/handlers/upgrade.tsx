/** Tries or does an upgrade, and keeps its report while the user looks at other pages. */

import type { VNode } from "preact";
import { post, url } from "../api.ts";
import { RunsLink, Warning } from "../parts/basics.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Reasons } from "../parts/reasons.tsx";
import { token } from "../session.ts";
import { Signal, useSignal } from "../signal.ts";
import type { Upgraded } from "../types.ts";
import { clock, count, figure } from "../words.ts";
import { sinceOpened, useCurrentVersion } from "./current.ts";

interface Report {
  to: number;
  isDry: boolean;
  at: number;
  moved: number;
  kept: Upgraded["kept"];
  standing: "going on" | "broken off" | "whole";
}

/** By handler. */
const reports = new Signal<ReadonlyMap<string, Report>>(new Map());
token.subscribe(() => reports.set(new Map()));

export async function upgrade(handler: string, to: number, isDry: boolean): Promise<void> {
  let report: Report = { to, isDry, at: Date.now(), moved: 0, kept: [], standing: "going on" };
  const publish = (change: Partial<Report>): void => {
    report = { ...report, ...change };
    reports.set(new Map(reports.value).set(handler, report));
  };
  let cursor: string | null = null;
  do {
    const request = { to, dry_run: isDry, cursor, expect: { version: to } };
    const part: Upgraded = await post<Upgraded>(url`v1/handlers/${handler}/upgrade`, request).catch((error) => {
      if (cursor) publish({ standing: "broken off" });
      throw error;
    });
    cursor = part.next;
    const standing = cursor ? "going on" : "whole";
    publish({ moved: report.moved + part.moved.length, kept: report.kept.concat(part.kept), standing });
  } while (cursor);
}

export function UpgradeDialog({ handler, to, runs }: { handler: string; to: number; runs: number }): VNode {
  return (
    <Dialog
      title={`Move open runs of ${handler} to version ${to}?`}
      verb={`Move to version ${to}`}
      outdated={sinceOpened(to, useCurrentVersion(handler))}
      act={() => upgrade(handler, to, false)}
    >
      <p>
        This is for every open run on another version, at the time that you confirm. That is {count(runs, "run")} now.
        Each is replayed on version {to} first, and one that does not fit stays where it is.
      </p>
    </Dialog>
  );
}

export function UpgradeReport({ handler, current }: { handler: string; current?: number }): VNode | null {
  const report = useSignal(reports).get(handler);
  if (!report) return null;
  const { to, isDry, at, moved, kept, standing } = report;
  const [move, stay] = isDry ? ["would move", "would stay"] : ["moved", "stayed"];
  return (
    <div class="report">
      <p>
        <strong>
          {isDry ? "Dry run on" : "Upgrade to"} version {to}, at {clock(at)}: {count(moved, "run")} {move}, and{" "}
          {figure(kept.length)} {stay}
          {standing === "going on" ? " so far…" : "."}
        </strong>
      </p>
      <Warning text={standing === "broken off" && "It broke off before it had tried every run."} />
      <Warning
        text={current && current !== to ? `This report is out of date: version ${current} is current now.` : ""}
      />
      {!isDry && moved > 0 && (
        <p>
          A run that was <RunsLink to={{ handler, version: to, status: "blocked" }}>blocked</RunsLink> stays so until
          you resume it.
        </p>
      )}
      <Reasons runs={kept} />
    </div>
  );
}
