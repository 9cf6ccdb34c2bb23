/** JSON that folds. Only what is unfolded is in the page, so a large value costs little. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { isExact, isObject, type Json } from "../json.ts";
import { count } from "../words.ts";

const ITEMS_AT_ONCE = 100;
const CHARACTERS_AT_ONCE = 2000;

export function JsonView({ value }: { value: Json }): VNode {
  return (
    <div class="json">
      <Node value={value} depth={0} />
    </div>
  );
}

function Node({ name, value, depth }: { name?: string; value: Json; depth: number }): VNode {
  const members = Array.isArray(value) || isObject(value) ? Object.entries(value) : [];
  const [[isOpen, setOpen], [isWhole, setWhole]] = [
    useState(depth === 0 || (depth === 1 && members.length <= 5)),
    useState(false),
  ];
  const label = name !== undefined && <span class="name">{name}: </span>;
  const more = (
    <button type="button" class="small" onClick={() => setWhole(true)}>
      Show all
    </button>
  );
  if (members.length === 0) {
    const [text, kind] = [JSON.stringify(value), isExact(value) ? "number" : typeof value];
    const isCut = !isWhole && text.length > CHARACTERS_AT_ONCE;
    return (
      <div>
        {label}
        <span class={kind}>{isCut ? `${text.slice(0, CHARACTERS_AT_ONCE)}… ` : text}</span>
        {isCut && more}
      </div>
    );
  }
  const shown = isOpen ? members.slice(0, isWhole ? undefined : ITEMS_AT_ONCE) : [];
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {label}
        <span class="quiet">
          {Array.isArray(value) ? `[${count(members.length, "item")}]` : `{${count(members.length, "key")}}`}
        </span>
      </summary>
      <div class="members">
        {shown.map(([key, member]) => (
          <Node key={key} name={key} value={member} depth={depth + 1} />
        ))}
        {isOpen && shown.length < members.length && more}
      </div>
    </details>
  );
}
