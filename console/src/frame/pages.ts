/** The console's pages, in the order of its navigation. */

import type { VNode } from "preact";
import { Handlers } from "../pages/handlers.tsx";
import { Inbox } from "../pages/inbox.tsx";
import { Overview } from "../pages/overview.tsx";
import { Queues } from "../pages/queues.tsx";
import { Relays } from "../pages/relays.tsx";
import { RunPage } from "../pages/run.tsx";
import { Runs } from "../pages/runs.tsx";
import { Schedules } from "../pages/schedules.tsx";
import { Throttles } from "../pages/throttles.tsx";
import { may, type Right } from "../session.ts";

interface Page {
  name: string;
  /** A page without one is not in the navigation. */
  label?: string;
  needs: Right;
  View(props: { query: URLSearchParams }): VNode;
}

export const PAGES: Page[] = [
  { name: "overview", label: "Overview", needs: "read", View: Overview },
  { name: "runs", label: "Runs", needs: "read", View: Runs },
  { name: "run", needs: "read", View: RunPage },
  { name: "inbox", label: "Inbox", needs: "read", View: Inbox },
  { name: "handlers", label: "Handlers", needs: "versions", View: Handlers },
  { name: "schedules", label: "Schedules", needs: "read", View: Schedules },
  { name: "queues", label: "Queues", needs: "read", View: Queues },
  { name: "throttles", label: "Throttles", needs: "read", View: Throttles },
  { name: "relays", label: "Relays", needs: "host", View: Relays },
];

export function firstPage(): Page | undefined {
  return PAGES.find(({ needs }) => may(needs));
}
