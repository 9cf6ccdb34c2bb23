/** One question, with the ways to answer it. `docs/console.md` says what each sends. */

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { newKey, post, url } from "../api.ts";
import { isObject, type Json, textOf, typed } from "../json.ts";
import { Facts, RunLink } from "../parts/basics.tsx";
import { Button, useCall } from "../parts/button.tsx";
import { JsonView } from "../parts/json.tsx";
import { Outage, Refusal } from "../refusals.ts";
import { may } from "../session.ts";
import type { Question } from "../types.ts";
import { relative } from "../words.ts";
import { useClosing } from "./closing.ts";

/**
 * A card that appears while the page is open, or just after a tap, takes no answer for this long. A tap in that time
 * was meant for whatever stood there before.
 */
const ARMING_MS = 1000;
/** A handler that tests its answer for truth would take such a text for a yes. */
const SOUNDS_LIKE_NO = /^\W*(no|false|deny|decline|reject)\b/i;
const CLOSING_CODES = ["wait-closed", "run-ended", "run-not-found", "changed", "idempotency-conflict"];

let lastTapAt = 0;
addEventListener(
  "click",
  () => {
    lastTapAt = Date.now();
  },
  { capture: true },
);

interface Props {
  question: Question;
  /** The host no longer lists it. */
  isGone: boolean;
  arrivedLate: boolean;
}

/** What the user has tried. An answer is `unsure` if its reply was lost. */
interface Tried {
  answer: string;
  fate: "taken" | "late" | "unsure";
}

/** The card never changes its size by itself, so the cards below it stay where they are. */
export function QuestionCard({ question: asked, isGone, arrivedLate }: Props): VNode {
  const { run, run_created_at, handler, name, wait, type, prompt, deadline } = asked;
  const call = useCall();
  const warnedOf = useRef("");
  const [key] = useState(newKey);
  const [tried, setTried] = useState<Tried>();
  const [isArmed, setArmed] = useState(!arrivedLate && Date.now() - lastTapAt > 2 * ARMING_MS);
  useEffect(() => void setTimeout(() => setArmed(true), ARMING_MS), []);
  const { question, yes = true, no = false, ...rest } = isObject(prompt) ? prompt : { question: prompt };
  const isClosed = isGone || tried?.fate === "taken" || tried?.fate === "late";
  const isOff = isClosed || call.isBusy || !isArmed;
  const send = (answer: string, payload: () => Json): Promise<void> =>
    call.run(async () => {
      const event = { type, wait, payload: payload(), idempotency_key: key, expect: { created_at: run_created_at } };
      try {
        await post(url`v1/runs/${run}/events`, event);
        setTried({ answer, fate: "taken" });
      } catch (error) {
        if (error instanceof Outage) setTried({ answer, fate: "unsure" });
        if (error instanceof Refusal && CLOSING_CODES.includes(error.code)) setTried({ answer, fate: "late" });
        throw error;
      }
    });
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const fields = new FormData(event.currentTarget as HTMLFormElement);
    const answer = String(fields.get("answer"));
    const asText = (): string => {
      if (!SOUNDS_LIKE_NO.test(answer) || warnedOf.current === answer) return answer;
      warnedOf.current = answer;
      throw new Error("Not sent: text may count as a yes. To decline, press No. To send this, press Send again.");
    };
    if (fields.get("format") === "json") void send(answer, () => typed("The answer", answer));
    else void send(`the text “${answer}”`, asText);
  };
  const nameOf = (payload: Json): string => {
    const text = JSON.stringify(payload);
    return text === JSON.stringify(yes) ? "Yes" : text === JSON.stringify(no) ? "No" : text;
  };
  const closing = useClosing(asked, isClosed && !call.isBusy && tried?.fate !== "taken", nameOf);
  const standing = (): [tone: string, text: string] => {
    if (call.isBusy) return ["quiet", "Sending your answer…"];
    if (tried?.fate === "taken") return ["notice", `You answered with ${tried.answer}.`];
    if (tried?.fate === "late") return ["problem", `Your answer (${tried.answer}) was not taken. ${closing}`];
    if (isGone) return ["warning", `This is closed${tried ? ", perhaps by your answer" : ""}. ${closing}`];
    if (call.problem && !(call.problem instanceof Outage)) return ["problem", call.problem.message];
    if (tried)
      return ["problem", `The host did not confirm your answer (${tried.answer}). It is safe to send it again.`];
    const closes = deadline ? `It closes ${relative(deadline)}.` : "It has no deadline.";
    return ["quiet", may("send") ? closes : `${closes} Answering needs a token with the role “send”.`];
  };
  const [tone, text] = standing();
  const shown = (value: Json): VNode =>
    Array.isArray(value) || isObject(value) ? <JsonView value={value} /> : <span>{textOf(value)}</span>;
  return (
    <article class={isClosed ? "card question closed" : "card question"} aria-label={`${name} of ${run}`}>
      <p class="quiet">
        {handler} · <RunLink id={run} /> · {name}
      </p>
      {typeof question === "string" ? <p class="prompt">{question}</p> : question !== undefined && shown(question)}
      <Facts facts={Object.entries(rest).map(([name, value]) => [name, shown(value)])} />
      {may("send") && (
        <div class="buttons choices">
          <Button tone="primary" isOff={isOff} onPress={() => send("Yes", () => yes)}>
            Yes
          </Button>
          <Button isOff={isOff} onPress={() => send("No", () => no)}>
            No
          </Button>
        </div>
      )}
      <p class={`standing ${tone}`} role={tone === "quiet" ? undefined : "status"}>
        {text}
      </p>
      {may("send") && (
        <details>
          <summary>Another answer</summary>
          <form onSubmit={submit}>
            <p class="quiet fine">
              Yes sends {JSON.stringify(yes)}, and No sends {JSON.stringify(no)}. What you type here is sent instead,
              and the handler decides what it means.
            </p>
            <textarea name="answer" aria-label="Answer" rows={3} required />
            <div class="buttons">
              <select name="format" aria-label="Send it as">
                <option value="text">As text</option>
                <option value="json">As JSON</option>
              </select>
              <Button isOff={isOff}>Send</Button>
            </div>
          </form>
        </details>
      )}
    </article>
  );
}
