/** Puts back the files of which python/precision_scan/backups.py kept copies, if the command cut training short. */

import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { systemError, type Warning, warningOn } from "../support/errors.js";
import { byCodePoint, listed, printable } from "../support/text.js";

/** Inside the recording's folder, which ranks on other machines can reach too. It is made only if it is needed. */
export function backupsIn(folder: string): string {
  return resolve(folder, `.backups-${randomUUID()}`);
}

function statusOf(path: string): fs.BigIntStats | undefined {
  return fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
}

/** A stored path had no link in it, so one that is there now is new, and leads to files that must not be touched. */
function unlinkAbove(path: string): void {
  const parent = dirname(path);
  if (parent === path) return;
  unlinkAbove(parent);
  if (statusOf(parent)?.isSymbolicLink()) fs.unlinkSync(parent);
}

function putBack(backup: string, path: string): void {
  const copy = join(backup, "file");
  unlinkAbove(path);
  const now = statusOf(path);
  // The same file is written in place, for its other names' sake. Any other may be a link to one that must stay.
  if (now?.isFile() && `${now.ino}` === fs.readFileSync(join(backup, "inode"), "utf8")) {
    const { atime, mtime } = fs.statSync(copy);
    fs.chmodSync(path, Number(now.mode) | 0o200);
    fs.copyFileSync(copy, path);
    fs.utimesSync(path, atime, mtime);
    return;
  }
  fs.rmSync(path, { force: true });
  fs.cpSync(copy, path, { preserveTimestamps: true, verbatimSymlinks: true });
}

/** Out of a scratch folder, which is about to be deleted. Says where they are. */
function leave(folder: string, scratch: string): string {
  const left = folder.startsWith(scratch) ? `${scratch}-backups` : folder;
  fs.renameSync(folder, left);
  return `Each folder in ${printable(left)} holds an earlier file, and its path.`;
}

interface Backup {
  backup: string;
  path: string;
  /** Only of a folder, of which nothing else is kept. */
  mode?: number;
}

function backupAt(backup: string): Backup {
  const copy = statusOf(join(backup, "file"));
  const path = fs.readFileSync(join(backup, "path"), "utf8");
  return { backup, path, mode: copy?.isDirectory() ? Number(copy.mode) : undefined };
}

/** Gives the errors, so that one does not keep the other files from coming back. */
function putAllBack(backups: Backup[]): unknown[] {
  const errors: unknown[] = [];
  for (const { backup, path, mode } of backups) {
    try {
      if (mode === undefined) putBack(backup, path);
      else if (statusOf(path)?.isDirectory() && fs.realpathSync(path) === path) fs.chmodSync(path, mode);
    } catch (error) {
      errors.push(error);
    }
  }
  return errors;
}

/** For when the program has ended, so that its `finally` blocks and exit handlers are undone too. */
export function restoreBackups(folder: string, failure: string | undefined, scratch: string): Warning[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  const backups = names.filter((name) => /^[\da-f]{64}$/.test(name)).map((name) => backupAt(join(folder, name)));
  const files = backups.filter(({ mode }) => mode === undefined);
  const shown = listed(files.map(({ path }) => printable(relative(".", path))).sort(byCodePoint));
  if (names.includes("cut-short")) {
    // Folders come last, as their modes may forbid writing.
    const errors = putAllBack([...files, ...backups.filter(({ mode }) => mode !== undefined)]);
    if (errors.length > 0)
      throw systemError(errors[0], "put back a file that the program changed", leave(folder, scratch));
    fs.rmSync(folder, { recursive: true, force: true });
    const message = `Training was cut short, so what it overwrote or removed was put back: ${shown}.`;
    return warningOn(files, "files-restored", message);
  }
  // What it wrote may be finished work, or a replay may have made it fail. Neither version is ours to drop.
  if (failure && files.length > 0)
    return warningOn(files, "files-kept", `The program failed after it changed ${shown}. ${leave(folder, scratch)}`);
  fs.rmSync(folder, { recursive: true, force: true });
  return [];
}

/** For an error that takes the place of the report, which would have told of the files. */
export function withNews(error: string, restored: Warning[]): string {
  return [error, ...restored.map(({ message }) => message)].join("\n");
}
