/** Keeps `-o` from replacing what lies in a folder that is being read. */

import { realpathSync } from "node:fs";
import { dirname, sep } from "node:path";
import { statOf, withFile } from "../../bytes/files.js";
import { readUpTo } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";

/** How each kind of report begins. */
const OUR_REPORTS = [
  /^\{[^{]*"tool":\s*\{\s*"name":\s*"precision-scan"/,
  /^\{\s*"reference":.*\s*"other":/,
  /^<!doctype html>.* \u00b7 precision-scan<\/title>/s,
  /^### precision-scan: /,
  /^<\?xml .*\s*<testsuites name="precision-scan"/,
  /^file,name,dtype,shape,role,count,nonzero,/,
];
/** Room for a title of two long file names. */
const HEAD_BYTES = 8192;

/** `files` are those that were found in the folder, of which a link may lead out of it. */
export function protectFolder(folder: string, files: readonly string[], output: string): void {
  const written = statOf(output);
  if (!written?.isFile()) return;
  const home = `${realpathSync(folder)}${sep}`;
  const liesInside = [dirname(output), output].some((path) => `${realpathSync(path)}${sep}`.startsWith(home));
  if (!liesInside && !files.map(statOf).some((stats) => stats?.ino === written.ino && stats.dev === written.dev))
    return;
  const head = withFile(output, (source) => decodeText(readUpTo(source, 0, HEAD_BYTES)));
  if (!head || OUR_REPORTS.some((start) => start.test(head))) return;
  throw new InputError(
    `cannot write ${printable(output)}: it is also an input, as a file of ${printable(folder)}, and would be replaced.\nChoose another name.`,
  );
}
