/** The filters and the position of a list, which are in the URL. */

import type { VNode } from "preact";
import { link } from "../route.ts";

export function withoutCursor(query: URLSearchParams): URLSearchParams {
  return new URLSearchParams([...query].filter(([name, value]) => name !== "cursor" && value !== ""));
}

export function filterInWords([name, value]: [string, string]): string {
  return `${name.replaceAll("_", " ")}: ${value}`;
}

/** Shows every filter that applies, each as a link that removes it. */
export function Chips({ page, query }: { page: string; query: URLSearchParams }): VNode {
  const filters = [...withoutCursor(query)];
  const chip = (filter: [string, string]): VNode => {
    const text = filterInWords(filter);
    const others = new URLSearchParams(filters.filter((other) => other !== filter));
    return (
      <a key={text} class="chip" href={link(page, others)} aria-label={`Remove the filter ${text}`}>
        {text} ×
      </a>
    );
  };
  return (
    <div class="chips">
      {filters.map(chip)}
      {filters.length > 1 && <a href={link(page)}>Remove all filters</a>}
    </div>
  );
}

/** A list must not look filtered when it is not, so a link with a filter that does not exist shows no list. */
export function unknownFilter(query: URLSearchParams, known: string[]): string | undefined {
  const names = [...withoutCursor(query).keys()];
  const unknown = names.find((name) => !known.includes(name));
  const repeated = names.find((name, index) => name !== "label" && names.indexOf(name) < index);
  if (unknown !== undefined) return `This page has no filter “${unknown}”. Remove it to see the list.`;
  return repeated && `The filter “${repeated.replaceAll("_", " ")}” is given twice. Remove one of them.`;
}

export function Pager({ page, query, next }: { page: string; query: URLSearchParams; next: string | null }): VNode {
  return (
    <div class="buttons pager">
      {query.has("cursor") && (
        <a class="button" href={link(page, query, { cursor: null })}>
          First page
        </a>
      )}
      {next && (
        <a class="button" href={link(page, query, { cursor: next })}>
          Next page
        </a>
      )}
    </div>
  );
}

/** Each label leads to the runs that have it, among those that pass `query`. */
export function Labels({ labels, query }: { labels: Record<string, string>; query?: URLSearchParams }): VNode[] {
  return Object.entries(labels).map(([name, value]) => {
    const narrowed = withoutCursor(query ?? new URLSearchParams());
    if (!narrowed.has("label", `${name}=${value}`)) narrowed.append("label", `${name}=${value}`);
    return (
      <a key={name} class="chip" href={link("runs", narrowed)}>
        {name}={value}
      </a>
    );
  });
}
