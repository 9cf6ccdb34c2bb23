import { installClasses } from "../globals.ts";
import { CompressionStream, DecompressionStream } from "./streams.ts";

installClasses({ CompressionStream, DecompressionStream });
