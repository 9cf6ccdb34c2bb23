/** Installs `fetch` and its classes. */

import { install, installClasses } from "../globals.ts";
import { fetch } from "./fetch.ts";
import { Headers } from "./headers.ts";
import { Request } from "./request.ts";
import { Response } from "./response.ts";

installClasses({ Headers, Request, Response });
install({ fetch });
