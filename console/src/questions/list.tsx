/** The open questions that pass some filters. A card that has been shown stays until the user clears it away. */

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { get, getAll, unlessGone, url } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import { Button } from "../parts/button.tsx";
import { queryOf, type Values } from "../route.ts";
import { useSteady } from "../steady.ts";
import type { List, Question } from "../types.ts";
import { QuestionCard } from "./card.tsx";

function keyOf({ run, run_created_at, wait }: Question): string {
  return `${run_created_at} ${wait} ${run}`;
}

/** A question that has left a full page may only have been pushed to the next one, so its run is asked. */
async function readPage(path: string, signal: AbortSignal, last?: List<Question>): Promise<List<Question>> {
  const { items, next } = await get<List<Question>>(path, signal);
  const listed = new Set(items.map(keyOf));
  const missing = next ? (last?.items ?? []).filter((question) => !listed.has(keyOf(question))) : [];
  for (const [run, ofRun] of Map.groupBy(missing, ({ run }) => run)) {
    const open = await unlessGone(getAll<Question>(url`v1/inbox?run=${run}`, signal));
    const stillOpen = new Set(open?.map(keyOf));
    items.push(...ofRun.filter((question) => stillOpen.has(keyOf(question))));
  }
  return { items, next };
}

export function useQuestions(filters: Values | null): Live<List<Question>> {
  return useLive(filters && `v1/inbox${queryOf(filters)}`, readPage);
}

/** `children` are shown while there is no card. */
export function Questions({ items, children }: { items: Question[]; children?: ComponentChildren }): VNode {
  const [held, clear] = useSteady(items, keyOf);
  const [first] = useState(() => new Set(items.map(keyOf)));
  return (
    <section aria-label="Questions">
      {held.map(({ key, item, isGone }) => (
        <QuestionCard key={key} question={item} isGone={isGone} arrivedLate={!first.has(key)} />
      ))}
      {held.length === 0 ? (
        children
      ) : (
        <div class="buttons clearing">
          <Button tone="small" isOff={!held.some(({ isGone }) => isGone)} onPress={clear}>
            Clear closed questions
          </Button>
        </div>
      )}
    </section>
  );
}
