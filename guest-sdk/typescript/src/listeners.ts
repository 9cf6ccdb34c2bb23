/** A listener that a body has added belongs to that body's attempt, whoever sends the event. */

import { currentFrame, type Owner, runInFrame } from "./frame.ts";
import { reportUncaught } from "./loop.ts";
import { isBodiesTurn, switchTo } from "./sides.ts";

const enqueue = globalThis.queueMicrotask;

/** The attempt that a listener which is added now belongs to. */
export function listeningOwner(): Owner | undefined {
  return isBodiesTurn ? currentFrame().owner : undefined;
}

/**
 * Calls a listener as the code of the attempt that added it. If handler code sends the event, the call waits for the
 * bodies' turn. A listener of handler code is like any function that a body calls: it runs as that body's code.
 */
export function callListener(owner: Owner | undefined, call: () => void): void {
  const { owner: caller, stores } = currentFrame();
  if (!owner || owner === caller) {
    call();
  } else if (isBodiesTurn) {
    switchTo(owner);
    try {
      // What is left of a stopped attempt must not fail the body that sends the event.
      runInFrame({ owner, stores }, owner.isOver ? () => callAndReport(call) : call);
    } finally {
      switchTo(caller);
    }
  } else {
    runInFrame({ owner, stores }, () => enqueue(() => callAndReport(call)));
  }
}

function callAndReport(call: () => void): void {
  try {
    call();
  } catch (error) {
    reportUncaught(error);
  }
}
