import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { send } from "../api.ts";
import { typed } from "../json.ts";
import { RunLink } from "../parts/basics.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Choice, Field, type Fields, JsonField, optionsOf } from "../parts/fields.tsx";
import { Refusal } from "../refusals.ts";
import { namespace } from "../session.ts";
import type { Run } from "../types.ts";

export function StartDialog({ handlers }: { handlers: string[] }): VNode {
  const [triedId, setTriedId] = useState("");
  const start = async ({ handler, id, input = "" }: Fields, key: string): Promise<string> => {
    setTriedId(id || key);
    const { value, isNew } = await send<Run>("POST", "v1/runs", {
      handler,
      id: id || key,
      input: typed("The input", input),
    });
    // Only an earlier try can have taken an id that was made up here.
    if (id && !isNew) throw new Refusal("run-conflict", "Nothing was started: a run with that id and input exists.");
    return value.id;
  };
  const remedy = (problem: Error): VNode | false =>
    problem instanceof Refusal &&
    problem.code === "run-conflict" && (
      <p>
        That run is <RunLink id={triedId} />.
      </p>
    );
  return (
    <Dialog title={`Start a run in “${namespace}”`} verb="Start" act={start} opensRun remedy={remedy}>
      <Choice label="Handler" name="handler" options={optionsOf(handlers)} />
      <JsonField label="Input" name="input" />
      <Field label="Id" name="id" placeholder="Made up, if empty" />
    </Dialog>
  );
}
