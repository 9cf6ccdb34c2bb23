/** `performance`. In handler code its clock is frozen between results, as `Date`'s is. */

import { now } from "stepwell:engine";
import { startedAt } from "../../src/main.ts";

export class Performance {
  now(): number {
    return now() - startedAt;
  }

  get timeOrigin(): number {
    return Math.round(Date.now() - this.now());
  }

  toJSON(): object {
    return { timeOrigin: this.timeOrigin };
  }
}

export const performance: Performance = new Performance();
