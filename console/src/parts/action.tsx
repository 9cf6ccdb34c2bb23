/** Buttons that call the API, and show its refusal. */

import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { newKey } from "../api.ts";
import { Problem } from "./basics.tsx";

export interface Call {
  isBusy: boolean;
  problem: string;
  /** Gives whether it worked. */
  run(work: () => Promise<unknown>): Promise<boolean>;
}

export function useCall(): Call {
  const [state, setState] = useState({ isBusy: false, problem: "" });
  const run = async (work: () => Promise<unknown>): Promise<boolean> => {
    setState({ isBusy: true, problem: "" });
    const problem = await work().then(
      () => "",
      (error: Error) => error.message,
    );
    setState({ isBusy: false, problem });
    return !problem;
  };
  return { ...state, run };
}

export type Fields = Record<string, string | undefined>;

export function fieldsOf(event: SubmitEvent): Fields {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Fields;
}

interface Props {
  label: string;
  title: string;
  /** The words on the dialog's own button. */
  verb: string;
  tone?: "primary" | "danger" | "small";
  /** `key` is the same for each try within one dialog, so that a repeat after a lost reply does nothing twice. */
  act(fields: Fields, key: string): Promise<unknown>;
  children: ComponentChildren;
}

/** A button that asks first. */
export function Action(props: Props): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={props.tone} onClick={() => setOpen(true)}>
        {props.label}
      </button>
      {isOpen && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Dialog({ title, verb, tone, act, children, onClose }: Props & { onClose(): void }): VNode {
  const [dialog, call, [key], heading] = [useRef<HTMLDialogElement>(null), useCall(), useState(newKey), useId()];
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const submit = async (event: SubmitEvent): Promise<void> => {
    const fields = fieldsOf(event);
    if (await call.run(async () => act(fields, key))) dialog.current?.close();
  };
  return (
    <dialog
      ref={dialog}
      onClose={onClose}
      onCancel={(event) => call.isBusy && event.preventDefault()}
      aria-labelledby={heading}
    >
      <form onSubmit={submit}>
        <h2 id={heading}>{title}</h2>
        {children}
        <Problem text={call.problem} />
        <div class="buttons">
          <button type="button" disabled={call.isBusy} onClick={() => dialog.current?.close()}>
            Close
          </button>
          <button type="submit" class={tone === "danger" ? "primary danger" : "primary"} disabled={call.isBusy}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function JsonField({ label, name }: { label: string; name: string }): VNode {
  return (
    <label>
      {label}
      <textarea name={name} rows={5} placeholder="JSON. Empty is null." spellcheck={false} autocapitalize="off" />
    </label>
  );
}
