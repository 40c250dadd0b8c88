/** Every command, in the order of the help. The first is the default. */

import { CAST } from "./cast.js";
import { COMPARE } from "./compare.js";
import { EXPLAIN } from "./explain.js";
import { FORMATS } from "./formats.js";
import { MATMUL } from "./matmul.js";
import { PLAN } from "./plan.js";
import { RECORD } from "./record.js";
import { REPORT } from "./report.js";
import { SCAN } from "./scan.js";
import type { CommandSpec } from "./spec.js";
import { TEXTURE } from "./texture.js";
import { UPDATES } from "./updates.js";

export const COMMANDS: CommandSpec[] = [
  SCAN,
  RECORD,
  REPORT,
  FORMATS,
  EXPLAIN,
  UPDATES,
  PLAN,
  CAST,
  COMPARE,
  MATMUL,
  TEXTURE,
];
