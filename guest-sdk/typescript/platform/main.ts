/** The globals of a handler. The builder loads this ahead of the project, so that every package sees them. */

import "./language.ts";
import "./legacy.ts";
import "./stacks.ts";
import "./web/streams.ts";
import "./web/form-data.ts";
import "./web/url.ts";
// Nearly every run uses these two. Side by side in the bundle, they are on few pages of the snapshot.
import "../src/main.ts";
import "./fetch/index.ts";
import "./web/index.ts";
import "./crypto/index.ts";
import "./compression/index.ts";
import "./intl/index.ts";
import "./node/globals.ts";

export { load } from "../src/main.ts";
