/** A prompt, with the ways to answer it. `docs/console.md` says what each sends. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post, url } from "../api.ts";
import { isObject, type Json, textOf, typed } from "../json.ts";
import type { Question } from "../types.ts";
import { fieldsOf, useCall } from "./action.tsx";
import { Problem } from "./basics.tsx";
import { JsonView } from "./json.tsx";

interface Props {
  question: Pick<Question, "run" | "wait" | "type" | "prompt">;
  /** The question may leave the page as it is answered or refused, so the page tells how that went. */
  onOutcome(text: string, isRefusal: boolean): void;
}

export function Answer({ question: { run, wait, type, prompt }, onOutcome }: Props): VNode {
  const call = useCall();
  const { question, yes = true, no = false, ...rest } = isObject(prompt) ? prompt : { question: prompt };
  const send = (payload: () => Json): Promise<boolean> =>
    call.run(async () => {
      const event = { type, wait, payload: payload() };
      // It names its wait, so a second click, or a colleague's, cannot answer the next question.
      await post(url`v1/runs/${run}/events`, event).then(
        () => onOutcome(`Your answer went to ${run}.`, false),
        (error: Error) => onOutcome(`${run}: ${error.message}`, true),
      );
    });
  // By the second half of a double click, another question may be under the pointer.
  const once = (payload: Json) => (event: MouseEvent) => event.detail <= 1 && send(() => payload);
  const submit = (event: SubmitEvent): Promise<boolean> => {
    const { answer = "", format } = fieldsOf(event);
    return send(() => (format === "json" ? typed("The answer", answer) : answer));
  };
  return (
    <div class="answer">
      {typeof question === "string" ? (
        <p class="prompt">{question}</p>
      ) : (
        question !== undefined && <JsonView value={question} />
      )}
      <dl>
        {Object.entries(rest).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{Array.isArray(value) || isObject(value) ? <JsonView value={value} /> : textOf(value)}</dd>
          </div>
        ))}
      </dl>
      <div class="buttons">
        <button type="button" class="primary" disabled={call.isBusy} title={`Sends ${textOf(yes)}`} onClick={once(yes)}>
          Yes
        </button>
        <button type="button" disabled={call.isBusy} title={`Sends ${textOf(no)}`} onClick={once(no)}>
          No
        </button>
      </div>
      <details>
        <summary>Another answer</summary>
        <form onSubmit={submit}>
          <textarea name="answer" aria-label="Answer" rows={3} required />
          <div class="buttons">
            <select name="format" aria-label="Send it as">
              <option value="text">As text</option>
              <option value="json">As JSON</option>
            </select>
            <button type="submit" disabled={call.isBusy}>
              Send
            </button>
          </div>
        </form>
      </details>
      <Problem text={call.problem} />
    </div>
  );
}

export function useOutcome(): [VNode, Props["onOutcome"]] {
  const [[text, isRefusal], set] = useState<[string, boolean]>(["", false]);
  const shown = <div role="status">{text && <p class={isRefusal ? "problem" : "notice"}>{text}</p>}</div>;
  return [shown, (...outcome) => set(outcome)];
}
