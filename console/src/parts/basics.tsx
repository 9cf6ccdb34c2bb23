/** The small pieces that every page uses. */

import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Live } from "../live.ts";
import { link } from "../route.ts";
import { relative } from "../words.ts";

export function Heading({
  title,
  badge,
  children,
}: {
  title: string;
  badge?: VNode;
  children?: ComponentChildren;
}): VNode {
  useEffect(() => {
    document.title = `${title} · Stepwell`;
  }, [title]);
  return (
    <div class="heading">
      <h1>{title}</h1>
      {badge}
      <div class="buttons">{children}</div>
    </div>
  );
}

export function Card({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone, children }: { tone: string; children?: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children ?? tone}</span>;
}

export function Time({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {relative(at)}
    </time>
  );
}

export function RunLink({ id }: { id: string }): VNode {
  return (
    <a class="id" href={link("run", { id })}>
      {id}
    </a>
  );
}

export function Problem({ text }: { text?: string }): VNode | null {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null;
}

export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children: (value: T) => ComponentChildren;
}): ComponentChildren {
  if (live.problem) return <Problem text={live.problem.message} />;
  return live.value === undefined ? <p class="quiet">Loading…</p> : children(live.value);
}

/** On a narrow screen each row becomes a block, whose cells carry their headings. */
export function Table({
  heads,
  rows,
}: {
  heads: string[];
  rows: [key: string | number, ...cells: ComponentChildren[]][];
}): VNode {
  return (
    <table>
      <thead>
        <tr>
          {heads.map((head) => (
            <th key={head} scope="col">
              {head}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([key, ...cells]) => (
          <tr key={key}>
            {heads.map((head, column) => (
              <td key={head} data-head={head}>
                {cells[column]}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Pager({ page, query, next }: { page: string; query: URLSearchParams; next: string | null }): VNode {
  const at = (cursor: string | null): string => link(page, { ...Object.fromEntries(query), cursor });
  return (
    <div class="buttons pager">
      {query.has("cursor") && (
        <a class="button" href={at(null)}>
          First page
        </a>
      )}
      {next && (
        <a class="button" href={at(next)}>
          Next page
        </a>
      )}
    </div>
  );
}

export function Labels({ labels }: { labels: Record<string, string> }): ComponentChildren {
  return Object.entries(labels).map(([name, value]) => (
    <a key={name} class="label" href={link("runs", { label: `${name}=${value}` })}>
      {name}={value}
    </a>
  ));
}
