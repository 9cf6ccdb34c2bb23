/** JSON that folds. Only what is unfolded is in the page, so a large value costs little. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { isBlob, isExact, isObject, type Json } from "../json.ts";
import type { Failure } from "../types.ts";
import { count, figure } from "../words.ts";
import { BlobView } from "./blob.tsx";

const ITEMS_AT_ONCE = 100;
const CHARACTERS_AT_ONCE = 2000;

export function JsonView({ value }: { value: Json }): VNode {
  return (
    <div class="json">
      <Node value={value} depth={0} />
    </div>
  );
}

export function FailureView({ failure: { code, message, details, stack } }: { failure: Failure }): VNode {
  return (
    <>
      <p class="problem">
        <code>{code}</code> {message}
      </p>
      {details !== undefined && <JsonView value={details} />}
      {stack && (
        <details>
          <summary>Stack</summary>
          <pre>{stack}</pre>
        </details>
      )}
    </>
  );
}

function Node({ name, value, depth }: { name?: string; value: Json; depth: number }): VNode {
  const members = Array.isArray(value) || isObject(value) ? Object.entries(value) : [];
  const [isOpen, setOpen] = useState(depth === 0 || (depth === 1 && members.length <= 5));
  const [isWhole, setWhole] = useState(false);
  const label = name !== undefined && <span class="name">{name}: </span>;
  const more = (whole: string): VNode => (
    <button type="button" class="small" onClick={() => setWhole(true)}>
      Show all {whole}
    </button>
  );
  if (members.length === 0) {
    const [text, kind] = [JSON.stringify(value), isExact(value) ? "number" : typeof value];
    const isCut = !isWhole && text.length > CHARACTERS_AT_ONCE;
    return (
      <div>
        {label}
        <span class={kind}>{isCut ? `${text.slice(0, CHARACTERS_AT_ONCE)}… ` : text}</span>
        {isCut && more(count(text.length, "character"))}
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
        {isOpen && shown.length < members.length && more(figure(members.length))}
        {isOpen && isBlob(value) && <BlobView blob={value} />}
      </div>
    </details>
  );
}
