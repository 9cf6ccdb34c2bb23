/** Buttons, and the calls that they make. */

import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { reread } from "../api.ts";

export type Tone = "primary" | "danger" | "primary danger" | "small";

interface Props {
  tone?: Tone;
  /** The button keeps its place and the focus, which `disabled` would take away. */
  isOff?: boolean;
  /** Without it, the button submits its form. */
  onPress?(): unknown;
  children: ComponentChildren;
}

export function Button({ tone, isOff = false, onPress, children }: Props): VNode {
  const press = (event: MouseEvent): void => {
    // By the second half of a double click, something else may be under the pointer.
    if (isOff || event.detail > 1) event.preventDefault();
    else onPress?.();
  };
  return (
    <button type={onPress ? "button" : "submit"} class={tone} aria-disabled={isOff} onClick={press}>
      {children}
    </button>
  );
}

export interface Call {
  isBusy: boolean;
  problem?: Error;
  /** Does nothing while an earlier call is under way. Afterwards the page reads everything again. */
  run(work: () => Promise<unknown>): Promise<void>;
}

export function useCall(): Call {
  const isBusy = useRef(false);
  const [{ problem }, setOutcome] = useState<{ problem?: Error }>({});
  const run = async (work: () => Promise<unknown>): Promise<void> => {
    if (isBusy.current) return;
    isBusy.current = true;
    setOutcome({});
    try {
      await work();
      setOutcome({});
    } catch (error) {
      setOutcome({ problem: error as Error });
    }
    isBusy.current = false;
    reread();
  };
  return { isBusy: isBusy.current, problem, run };
}
