/** The form that changes a search. The URL is the truth, and the fields follow it. */

import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Choice, Field, fieldsOf, type Option, optionsOf } from "../parts/fields.tsx";
import { Chips } from "../parts/filters.tsx";
import { link, merge } from "../route.ts";
import { STATUSES } from "../types.ts";
import { TIMES, withZone } from "./search.ts";

const ANY: Option = ["", "Any"];
const YES_OR_NO: Option[] = [ANY, ["true", "Yes"], ["false", "No"]];
const TIME_HINT = "2h, yesterday, 2026-03-14 09:30";

function named(names: readonly string[]): Option[] {
  return [ANY, ...optionsOf(names)];
}

export function SearchForm({ search, handlers }: { search: URLSearchParams; handlers: string[] }): VNode {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    for (const field of form.current?.querySelectorAll<HTMLInputElement>("[name]") ?? [])
      field.value = field.name === "label" ? "" : (search.get(field.name) ?? "");
  }, [String(search)]);
  const apply = (event: SubmitEvent): void => {
    const { label, ...fields } = fieldsOf(event);
    for (const name of TIMES) fields[name] = withZone(fields[name] ?? "");
    const next = merge(search, fields, { cursor: null });
    const added = label?.replace(/\s*=\s*/, "=");
    if (added && !next.has("label", added)) next.append("label", added);
    location.hash = link("runs", next);
  };
  return (
    <search>
      <form ref={form} onSubmit={apply} onChange={(event) => event.currentTarget.requestSubmit()}>
        <div class="filters">
          <Field label="Run id" name="id_prefix" type="search" placeholder="Or its start" />
          <Choice label="Status" name="status" options={named(STATUSES)} />
          <Choice label="Handler" name="handler" options={named([...handlers, ...search.getAll("handler")])} />
          <Field label="Add a label" name="label" placeholder="name=value" />
        </div>
        <details>
          <summary>More filters</summary>
          <div class="filters">
            <Field label="Started since" name="since" placeholder={TIME_HINT} />
            <Field label="Started until" name="until" placeholder={TIME_HINT} />
            <Field label="Ended since" name="ended_since" placeholder={TIME_HINT} />
            <Field label="Ended until" name="ended_until" placeholder={TIME_HINT} />
            <Field label="Error code" name="error_code" />
            <Field label="Version" name="version" inputMode="numeric" />
            <Choice label="Has ended" name="ended" options={YES_OR_NO} />
            <Choice label="Was retried" name="retried" options={YES_OR_NO} />
            <Field label="Child of" name="parent" placeholder="A run’s id" />
            <Field label="Waits on the queue" name="queue" />
            <Field label="Waits at the throttle" name="throttle" />
          </div>
        </details>
        <button type="submit" hidden />
      </form>
      <Chips page="runs" query={search} />
    </search>
  );
}
