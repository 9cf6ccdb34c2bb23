import { install } from "../globals.ts";
import { getRandomValues, randomUUID } from "./random.ts";

install({ crypto: { getRandomValues, randomUUID } });
