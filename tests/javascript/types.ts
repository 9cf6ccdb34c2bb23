// What `Stored` makes of a step's result. `npm run check` compiles this, and nothing runs it.

import type { Stored } from "@stepwell/sdk";

type Json = null | string | number | boolean | Json[] | { [key: string]: Json | undefined };

interface Reply {
  method: "card" | (string & {});
  content: Json;
  image: Uint8Array | string;
  pair: readonly [number, string];
}

export const unchanged = (stored: Stored<Reply[]>): Reply[] => stored;
export const dates = (stored: Stored<{ at: Date[]; span: [Date, number] }>): { at: string[]; span: [string, number] } =>
  stored;
// @ts-expect-error A date comes back as text.
export const stillDates = (stored: Stored<readonly Date[]>): readonly Date[] => stored;
