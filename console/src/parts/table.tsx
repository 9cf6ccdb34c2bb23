/** Tables whose rows keep their places. On a narrow screen each row becomes a block, whose cells carry their headings. */

import type { ComponentChildren, VNode } from "preact";
import { useSteady } from "../steady.ts";
import { Badge } from "./basics.tsx";

/** `share` is of the table's width, in relation to the other columns. */
export type Column<T> = [head: string, share: number, cell: (item: T) => ComponentChildren];

interface Props<T> {
  items: T[];
  keyOf(item: T): string;
  columns: Column<T>[];
  /** What the last cell says of an item that the host no longer lists. */
  gone?: string;
  /** What is shown until there is a row. */
  children?: ComponentChildren;
}

export function Table<T>({ items, keyOf, columns, gone = "gone", children }: Props<T>): ComponentChildren {
  const [held] = useSteady(items, keyOf);
  const whole = columns.reduce((sum, [, share]) => sum + share, 0);
  const row = ({ key, item, isGone }: (typeof held)[number]): VNode => (
    <tr key={key} class={isGone ? "gone" : undefined}>
      {columns.map(([head, , cell], index) => (
        <td key={head} data-head={head}>
          {isGone && index === columns.length - 1 ? <Badge tone="cancelled">{gone}</Badge> : cell(item)}
        </td>
      ))}
    </tr>
  );
  if (held.length === 0) return children;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(([head, share]) => (
            <th key={head} scope="col" style={{ width: `${(100 * share) / whole}%` }}>
              {head}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{held.map(row)}</tbody>
    </table>
  );
}
