/** What the builder knows of the project's manifest. */

import { takeFile } from "stepwell:engine";
import { decodeUtf8 } from "stepwell:engine/web";
import { setBuiltEdition } from "../src/building.ts";

interface Settings {
  edition: number;
  configKeys: string[];
  /** The config's `NODE_ENV`. */
  nodeEnv: string | null;
}

/** Reads a file of JSON that the builder has handed over. */
export function takeJson<T>(name: string): T {
  return JSON.parse(decodeUtf8(takeFile(name) as Uint8Array));
}

export const settings: Settings = takeJson("settings");
setBuiltEdition(settings.edition);
