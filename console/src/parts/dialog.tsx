/**
 * Dialogs. One is given what it acts on when it opens, and lives outside the page. So it keeps that meaning and the
 * user's draft, whatever happens to the row or the button that opened it.
 */

import { type ComponentChildren, Fragment, type VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { newKey } from "../api.ts";
import { link, route } from "../route.ts";
import { token } from "../session.ts";
import { Signal, useSignal } from "../signal.ts";
import { Problem, Warning } from "./basics.tsx";
import { Button, useCall } from "./button.tsx";
import { type Fields, fieldsOf } from "./fields.tsx";

const opened = new Signal<VNode | null>(null);
for (const signal of [route, token]) signal.subscribe(() => opened.set(null));

/** What became of a dialog's request, if the reply came after the dialog was closed. */
export const lateOutcome = new Signal("");

export function openDialog(dialog: VNode): void {
  opened.set(dialog);
}

export function OpenDialog(): VNode {
  const dialog = useSignal(opened);
  // The key keeps one dialog's state from passing to the next of its kind.
  return <Fragment key={dialog}>{dialog}</Fragment>;
}

/** Gives a function that says whether the calling dialog is still the open one. */
function useIsOpen(): () => boolean {
  const [own] = useState(opened.value);
  return () => opened.value === own;
}

interface FrameProps {
  title: string;
  /** It gets the function that closes the dialog. */
  children(close: () => void): ComponentChildren;
}

/** It can always be closed, even while the host does not answer. */
export function DialogFrame({ title, children }: FrameProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const isOpen = useIsOpen();
  // The event comes a moment after the closing, by when another dialog may be open.
  const forget = (): unknown => isOpen() && opened.set(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} onClose={forget} aria-labelledby={heading}>
      <h2 id={heading}>{title}</h2>
      {children(() => dialog.current?.close())}
    </dialog>
  );
}

interface Props {
  title: string;
  /** The words on the button that acts. */
  verb: string;
  isDangerous?: boolean;
  isOff?: boolean;
  /** What has changed since the dialog opened. */
  outdated?: string | false;
  /** `key` is the same for each try within one dialog, so that a repeat after a lost reply does nothing twice. */
  act(fields: Fields, key: string): Promise<unknown>;
  /** Whether `act` gives the id of a run, whose page is then opened. */
  opensRun?: boolean;
  /** What to offer after a refusal. */
  remedy?(problem: Error): ComponentChildren;
  children: ComponentChildren;
}

/** A form that asks before it acts. Its notices come below its buttons, which therefore never move. */
export function Dialog({ title, verb, isDangerous, isOff, outdated, act, opensRun, remedy, children }: Props): VNode {
  const call = useCall();
  const [key] = useState(newKey);
  const isOpen = useIsOpen();
  const submit = (event: SubmitEvent, close: () => void): void => {
    const fields = fieldsOf(event);
    // Once the dialog is closed, the user is busy with something else, which must stay as it is.
    const succeed = (result: unknown): void => {
      if (!isOpen()) lateOutcome.set(`The host has done what you asked in “${title}”.`);
      else if (opensRun) location.hash = link("run", { id: String(result) });
      else close();
    };
    const fail = (problem: Error): never => {
      if (!isOpen()) lateOutcome.set(`About “${title}”: ${problem.message}`);
      throw problem;
    };
    void call.run(() => act(fields, key).then(succeed, fail));
  };
  return (
    <DialogFrame title={title}>
      {(close) => (
        <form onSubmit={(event) => submit(event, close)}>
          {children}
          <div class="buttons">
            <Button onPress={close}>Close</Button>
            <Button tone={isDangerous ? "primary danger" : "primary"} isOff={isOff || call.isBusy}>
              {verb}
            </Button>
          </div>
          <Warning text={!call.isBusy && outdated} />
          {call.isBusy && <p class="quiet">Waiting for the host. Closing this does not take the request back.</p>}
          <Problem text={call.problem?.message} />
          {call.problem && remedy?.(call.problem)}
        </form>
      )}
    </DialogFrame>
  );
}
