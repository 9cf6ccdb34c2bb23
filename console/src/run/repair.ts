import { get, post, url } from "../api.ts";
import { inWords, Refusal } from "../refusals.ts";
import type { Run, Upgraded } from "../types.ts";

/** Moves a blocked run to the version `to`, which must still be current, and resumes it. */
export async function repair(seen: Pick<Run, "id" | "created_at" | "handler" | "version">, to: number): Promise<void> {
  const { id, created_at, handler, version } = seen;
  // An upgrade can expect nothing of a run. The run may have moved already, by an earlier try.
  const now = await get<Run>(url`v1/runs/${id}`, AbortSignal.timeout(15_000));
  if (now.created_at !== created_at || now.status !== "blocked" || ![version, to].includes(now.version))
    throw new Refusal("changed", inWords("changed", ""));
  const { kept } = await post<Upgraded>(url`v1/handlers/${handler}/upgrade`, {
    to,
    runs: [id],
    expect: { version: to },
  });
  if (kept[0]) throw new Refusal("unfit", `Version ${to} does not fit, so the run stays as it is: ${kept[0].reason}`);
  await post(url`v1/runs/${id}/resume`, { expect: { created_at, status: "blocked" } }).catch((error) => {
    const words = `It has moved to version ${to}, but was not resumed, since it is no longer blocked.`;
    throw error.code === "changed" ? new Refusal("moved", words) : error;
  });
}
