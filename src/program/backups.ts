/** Puts back the files of which python/precision_scan/backups.py kept copies, if training did not come to its own end. */

import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join, relative, resolve } from "node:path";
import { systemError, type Warning, warningOn } from "../support/errors.js";
import { byCodePoint, listed, printable } from "../support/text.js";

/** Inside the recording's folder, which ranks on other machines can reach too. It is made only if it is needed. */
export function backupsIn(folder: string): string {
  return resolve(folder, `.backups-${randomUUID()}`);
}

function putBack(backup: string): string {
  const path = fs.readFileSync(join(backup, "path"), "utf8");
  // What is there now may be a link, which a copy would write through.
  fs.rmSync(path, { force: true });
  fs.cpSync(join(backup, "file"), path, { preserveTimestamps: true, verbatimSymlinks: true });
  return printable(relative(".", path));
}

/** For when the program has ended, so that its `finally` blocks and exit handlers are undone too. */
export function restoreBackups(folder: string, failure: string | undefined, scratch: string): Warning[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  const isCutShort = failure !== undefined || names.includes("cut-short");
  const restored: string[] = [];
  const errors: unknown[] = [];
  for (const name of isCutShort ? names.filter((name) => /^[\da-f]{64}$/.test(name)) : []) {
    try {
      restored.push(putBack(join(folder, name)));
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) {
    const left = folder.startsWith(scratch) ? `${scratch}-backups` : folder;
    fs.renameSync(folder, left);
    const hint = `Each folder in ${printable(left)} holds an earlier file, and its path.`;
    throw systemError(errors[0], "put back a file that the program changed", hint);
  }
  fs.rmSync(folder, { recursive: true, force: true });
  const message = `Training was cut short, so what it overwrote or removed was put back: ${listed(restored.sort(byCodePoint))}.`;
  return warningOn(restored, "files-restored", message);
}
