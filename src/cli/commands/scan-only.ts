/** Stands in for `index.ts` in a smaller bundle, since Node parses the whole of one before a scan can start. */
import type * as all from "./index.js";
import { SCAN } from "./scan.js";

export const QUESTIONS: typeof all.QUESTIONS = [];
export const COMMANDS: typeof all.COMMANDS = [SCAN];
