/** A long list of rows that can be chosen, of which only those in view are in the page. */

import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { figure } from "../words.ts";

/** As in `styles/waterfall.css`. */
const ROW_PX = 32;
const IN_VIEW = 14;
/** On each side, so that the Tab key always finds a next row. */
const SPARE = 12;

interface Props<T> {
  /** It only ever grows at its end. */
  items: T[];
  /** The class that lays out a row's cells. */
  layout: string;
  chosen: T | undefined;
  onChoose(item: T | undefined): void;
  children(item: T): ComponentChildren;
}

/** It shows the chosen row. Otherwise it follows the end, except while the user points at it or has scrolled away. */
export function Rows<T>({ items, layout, chosen, onChoose, children }: Props<T>): VNode {
  const box = useRef<HTMLDivElement>(null);
  const followsEnd = useRef(true);
  const [top, setTop] = useState(0);
  const scrollTo = (position: number): void => {
    box.current?.scrollTo(0, position);
    setTop(box.current?.scrollTop ?? 0);
  };
  useLayoutEffect(() => {
    const place = chosen === undefined ? -1 : items.indexOf(chosen) * ROW_PX;
    const isInView = place + ROW_PX > top && place < top + IN_VIEW * ROW_PX;
    if (place >= 0 && !isInView) scrollTo(place - (IN_VIEW / 2) * ROW_PX);
  }, [chosen]);
  useLayoutEffect(() => {
    const isInUse = chosen !== undefined || box.current?.matches(":hover, :focus-within");
    if (followsEnd.current && !isInUse) scrollTo(items.length * ROW_PX);
  });
  const noteScroll = ({ currentTarget: { scrollTop } }: { currentTarget: HTMLElement }): void => {
    // The event for a scroll of its own may come after further rows have arrived.
    if (scrollTop !== top) followsEnd.current = scrollTop > (items.length - IN_VIEW - 1) * ROW_PX;
    setTop(scrollTop);
  };
  const firstInView = Math.round(top / ROW_PX);
  const first = Math.max(0, firstInView - SPARE);
  const row = (item: T, index: number): VNode => (
    <button
      type="button"
      class={`row ${layout}`}
      key={first + index}
      aria-pressed={item === chosen}
      onClick={() => onChoose(item === chosen ? undefined : item)}
    >
      {children(item)}
    </button>
  );
  return (
    <>
      <div class="rows" ref={box} style={{ maxHeight: `${IN_VIEW * ROW_PX}px` }} onScroll={noteScroll}>
        <div style={{ height: `${items.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` }}>
          {items.slice(first, first + IN_VIEW + 2 * SPARE).map(row)}
        </div>
      </div>
      {items.length > IN_VIEW && (
        <p class="quiet fine">
          Rows {figure(firstInView + 1)} to {figure(firstInView + IN_VIEW)} of {figure(items.length)}. Scroll for the
          others.
        </p>
      )}
    </>
  );
}
