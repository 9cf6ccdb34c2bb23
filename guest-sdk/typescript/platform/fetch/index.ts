/** Installs `fetch` and its classes, and gives the SDK its functions for blobs. */

import { type Blobs, provideBlobs } from "../../src/blobs.ts";
import { install, installClasses } from "../globals.ts";
import { getBlob, putBlob } from "./blobs.ts";
import { fetch } from "./fetch.ts";
import { Headers } from "./headers.ts";
import { Request } from "./request.ts";
import { Response } from "./response.ts";

installClasses({ Headers, Request, Response });
install({ fetch });
provideBlobs({ putBlob, getBlob: getBlob as unknown as Blobs["getBlob"] });
