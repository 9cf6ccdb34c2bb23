/** The globals that Node.js adds. Every bundle has this file, so it imports little. */

import { install } from "../globals.ts";
import { Buffer } from "./internal/buffer-class.ts";
import { console } from "./internal/console.ts";
import process from "./process.ts";

install({ Buffer, console, global: globalThis, process });
