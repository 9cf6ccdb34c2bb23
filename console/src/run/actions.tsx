/** What can be done to a run. Each verb has a button of its own, which keeps its place when it no longer applies. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { download, url } from "../api.ts";
import { Button, type Call } from "../parts/button.tsx";
import { openDialog } from "../parts/dialog.tsx";
import { may } from "../session.ts";
import type { Run } from "../types.ts";
import { BudgetDialog, CancelDialog, control, overspent, SendDialog } from "./dialogs.tsx";
import type { Story } from "./story.ts";

export function resume(run: Run, call: Call): void {
  if (overspent(run).length > 0) openDialog(<BudgetDialog run={run} />);
  else void call.run(() => control(run, "resume", {}, run.status));
}

export function Actions({ run, story, call }: { run: Run; story: Story; call: Call }): VNode {
  const [wasOpen] = useState(!run.ended_at);
  const isStopped = run.status === "paused" || run.status === "blocked";
  const hasEnded = run.ended_at !== null;
  const exportRun = (): Promise<void> => download(url`v1/runs/${run.id}/export`, `${run.id}.tar.gz`);
  return (
    <>
      {wasOpen && may("send") && (
        <Button isOff={hasEnded} onPress={() => openDialog(<SendDialog run={run} />)}>
          Send an event
        </Button>
      )}
      {wasOpen && may("operate") && (
        <>
          <Button
            isOff={hasEnded || isStopped || run.requested !== null || call.isBusy}
            onPress={() => call.run(() => control(run, "pause"))}
          >
            Pause
          </Button>
          <Button isOff={!isStopped || call.isBusy} onPress={() => resume(run, call)}>
            Resume
          </Button>
          <Button
            tone="danger"
            isOff={hasEnded}
            onPress={() => openDialog(<CancelDialog run={run} offspring={story.operations.children} />)}
          >
            Cancel
          </Button>
        </>
      )}
      {may("operate") && (
        <Button isOff={call.isBusy} onPress={() => call.run(exportRun)}>
          Export
        </Button>
      )}
    </>
  );
}
