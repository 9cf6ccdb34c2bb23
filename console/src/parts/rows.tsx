/** A long list, of which only the rows in view are in the page. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";

/** As in `styles/waterfall.css`. */
const ROW_PX = 32;
const IN_VIEW = 14;
/** On each side, so that the Tab key always finds a next row. */
const SPARE = 12;

export function Rows<T>({ items, children }: { items: T[]; children: (item: T) => VNode }): VNode {
  const [top, setTop] = useState(0);
  const first = Math.max(0, Math.floor(top / ROW_PX) - SPARE);
  return (
    <div
      class="rows"
      style={{ maxHeight: `${IN_VIEW * ROW_PX}px` }}
      onScroll={(event) => setTop(event.currentTarget.scrollTop)}
    >
      <div style={{ height: `${items.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` }}>
        {items.slice(first, first + IN_VIEW + 2 * SPARE).map(children)}
      </div>
    </div>
  );
}
