/** The dialog that sets a throttle's limits. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getAll, send, url } from "../api.ts";
import { useLive } from "../live.ts";
import type { Throttle } from "../types.ts";
import { exactSpan, exactUnit, figure, UNITS } from "../words.ts";
import { Dialog } from "./dialog.tsx";
import { Check, Choice, Field, type Fields, type Option } from "./fields.tsx";

export function rateInWords({ count, per_ms }: NonNullable<Throttle["rate"]>): string {
  return `${figure(count)} every ${exactSpan(per_ms)}`;
}

function limitsInWords({ rate, concurrency }: Throttle): string {
  return [rate && rateInWords(rate), concurrency && `${figure(concurrency)} at once`].filter(Boolean).join(", and ");
}

/** `seen` is the throttle as the user saw it. Without it, the dialog adds one, and replaces none. */
export function ThrottleDialog({ name, seen }: { name?: string; seen?: Throttle }): VNode {
  const all = useLive<Throttle[]>(name ? "v1/throttles" : null, getAll, { cost: "list" }).value;
  const now = all?.find((throttle) => throttle.name === name);
  const change = now ? `Someone has set it to ${limitsInWords(now)}` : "Someone has deleted it";
  const [, size] = exactUnit(seen?.rate?.per_ms ?? 1000);
  const [unit, setUnit] = useState(size);
  const units: Option[] = [[1, "ms"], ...UNITS.map(([unit, size]): Option => [size, unit]).reverse()];
  const isOutdated = !!all && now?.updated_at !== seen?.updated_at;
  const save = async (fields: Fields): Promise<void> => {
    const rate = fields.count ? { count: +fields.count, per_ms: Number(fields.period) * Number(fields.unit) } : null;
    const concurrency = fields.concurrency ? +fields.concurrency : null;
    if (!rate && !concurrency) throw new Error("Give a rate, a number of attempts at once, or both.");
    const limits = { rate, concurrency, expect: { updated_at: (fields.replace ? now : seen)?.updated_at ?? null } };
    await send("PUT", url`v1/throttles/${name ?? fields.name ?? ""}`, limits).catch((error) => {
      throw !name && error.code === "changed" ? new Error("A throttle with that name exists. Edit it instead.") : error;
    });
  };
  const whole = { type: "number", min: 1, max: 1e9, placeholder: "No limit" } as const;
  return (
    <Dialog
      title={name ? `Set the throttle ${name}` : "Add a throttle"}
      verb="Save"
      outdated={isOutdated && `${change} since you saw it.`}
      remedy={() =>
        isOutdated && (
          <Check key={now?.updated_at} name="replace">
            Save my limits all the same
          </Check>
        )
      }
      act={save}
    >
      {!name && <Field label="Name" name="name" pattern=".*\S.*" required />}
      <div class="abreast">
        <Field label="Attempts" name="count" defaultValue={seen?.rate?.count} {...whole} />
        <Field
          label="Every"
          name="period"
          defaultValue={(seen?.rate?.per_ms ?? 1000) / size}
          {...whole}
          placeholder=""
          required
        />
        <Choice label="Unit" name="unit" options={units} value={unit} onChoose={(size) => setUnit(+size)} />
      </div>
      <Field label="Attempts at once" name="concurrency" defaultValue={seen?.concurrency ?? undefined} {...whole} />
      <p class="quiet">The limits apply at once, and to each key separately.</p>
    </Dialog>
  );
}
