/** The globals of a handler. The builder loads this ahead of the project, so that every package sees them. */

import "./language.ts";
import "./legacy.ts";
import "./stacks.ts";
import "./web/index.ts";
import "./fetch/index.ts";
import "./crypto/index.ts";
import "./compression/index.ts";
import "./intl/index.ts";
import "./node/globals.ts";

export { load } from "../src/main.ts";
