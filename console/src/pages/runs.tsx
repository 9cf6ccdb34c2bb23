import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { get, getAll, namespace, post, Refusal, url } from "../api.ts";
import { typed } from "../json.ts";
import { useLive } from "../live.ts";
import { Action, type Fields, fieldsOf, JsonField } from "../parts/action.tsx";
import { Badge, Heading, Labels, Loaded, Pager, RunLink, Table, Time } from "../parts/basics.tsx";
import { link, queryOf } from "../route.ts";
import { type List, type Run, STATUSES, type Version } from "../types.ts";
import { state } from "../words.ts";

const FILTERS = ["status", "handler", "version", "label", "parent", "cursor"];
const PAGE_RUNS = 50;

async function findOne(path: string, signal: AbortSignal): Promise<List<Run>> {
  const run = await get<Run>(path, signal).catch((error) => {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
  });
  return { items: run ? [run] : [], next: null };
}

export function Runs({ query }: { query: URLSearchParams }): VNode {
  const [id, filters] = [query.get("id"), Object.fromEntries(FILTERS.map((name) => [name, query.get(name)]))];
  const runs = useLive<List<Run>>(
    id ? url`v1/runs/${id}` : `v1/runs${queryOf({ ...filters, limit: PAGE_RUNS })}`,
    id ? findOne : get,
  );
  const names = useLive<Version[]>("v1/handlers", getAll, 10_000).value?.map(({ handler }) => handler) ?? [];
  return (
    <>
      <Heading title="Runs">{names.length > 0 && <Start names={names} chosen={query.get("handler")} />}</Heading>
      <Filters query={query} names={names} />
      <Loaded live={runs}>
        {({ items, next }) => (
          <>
            {items.length > 0 && (
              <div class="card runs">
                <Table heads={["Run", "Status", "Handler", "Started", "Now"]} rows={items.map(row)} />
              </div>
            )}
            {items.length === 0 &&
              (query.size > 0 ? (
                <p class="empty">{id ? "No run has exactly that id." : "No runs match."}</p>
              ) : (
                <Welcome />
              ))}
            <Pager page="runs" query={query} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}

function row(run: Run): [string, ...VNode[]] {
  return [
    run.id,
    <>
      <RunLink id={run.id} />
      <Labels labels={run.labels} />
    </>,
    <Badge key="status" tone={run.status} />,
    <>
      {run.handler} <span class="quiet">v{run.version}</span>
    </>,
    <Time key="started" at={run.created_at} />,
    <span key="now" class="clamp">
      {state(run)}
    </span>,
  ];
}

function Filters({ query, names }: { query: URLSearchParams; names: string[] }): VNode {
  const apply = (event: SubmitEvent): void => {
    location.hash = link("runs", { parent: query.get("parent"), ...fieldsOf(event) });
  };
  // The fields are left alone while the page follows the host, and set when the URL changes.
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    for (const field of form.current?.querySelectorAll<HTMLInputElement>("[name]") ?? [])
      field.value = query.get(field.name) ?? "";
  }, [query]);
  const handlers = [...new Set([...names, query.get("handler") ?? ""])].filter(Boolean);
  return (
    <search>
      <form class="filters" ref={form} onSubmit={apply} onChange={(event) => event.currentTarget.requestSubmit()}>
        <label class="wide">
          Run id
          <input name="id" type="search" placeholder="The whole id" />
        </label>
        <label>
          Status
          <select name="status">
            <option value="">Any</option>
            {STATUSES.map((status) => (
              <option key={status}>{status}</option>
            ))}
          </select>
        </label>
        <label>
          Handler
          <select name="handler">
            <option value="">Any</option>
            {handlers.map((name) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <label>
          Version
          <input name="version" type="number" min={1} placeholder="Any" />
        </label>
        <label>
          Label
          <input name="label" placeholder="name=value" />
        </label>
        <button type="submit" hidden />
      </form>
      {query.size > 0 && (
        <p class="quiet">
          {query.has("parent") && (
            <>
              Children of <RunLink id={query.get("parent") ?? ""} />.{" "}
            </>
          )}
          <a href={link("runs")}>Show all runs</a>
        </p>
      )}
    </search>
  );
}

function Start({ names, chosen }: { names: string[]; chosen: string | null }): VNode {
  const start = async ({ handler, id, input = "" }: Fields, key: string): Promise<void> => {
    const run = await post<Run>("v1/runs", { handler, id: id || key, input: typed("The input", input) });
    location.hash = link("run", { id: run.id });
  };
  const sorted = names.toSorted((left, right) => Number(right === chosen) - Number(left === chosen));
  return (
    <Action label="Start a run" title="Start a run" verb="Start" tone="primary" act={start}>
      <label>
        Handler
        <select name="handler">
          {sorted.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      </label>
      <JsonField label="Input" name="input" />
      <label>
        Id
        <input name="id" placeholder="Made up, if empty" />
      </label>
    </Action>
  );
}

function Welcome(): VNode {
  const place = ` --url ${location.origin}${namespace && " --namespace …"}`;
  return (
    <div class="empty">
      <h2>No runs yet</h2>
      <p>Make a handler and run it. It shows up here as it starts.</p>
      <pre>{`stepwell new hello --lang typescript\nstepwell run hello${place}`}</pre>
    </div>
  );
}
