/** Writes files whole or not at all: to temporary names beside them, which are renamed once all are complete. */
import {
  accessSync,
  closeSync,
  constants,
  fchmodSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { protectInput, statOf } from "../bytes/files.js";
import { attempt, errorCode, InputError, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";
import { type Write, writerTo } from "./buffered.js";

export interface Output {
  path: string;
  content(write: Write): Promise<void>;
}

const unfinished = new Set<string>();
let onUnfinished: ((hasAny: boolean) => void) | undefined;

/** Lets the owner of the process listen for signals only while there is something to clean up. */
export function watchUnfinished(listener: typeof onUnfinished): void {
  onUnfinished = listener;
}

export function discardUnfinished(paths: Iterable<string> = unfinished): void {
  for (const path of paths) {
    rmSync(path, { force: true, recursive: true });
    unfinished.delete(path);
  }
  if (unfinished.size === 0) onUnfinished?.(false);
}

/** An output that is a symbolic link is written where the link points, also if nothing is there yet. */
function targetOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
  }
  if (!statOf(dirname(path))) return path;
  const folder = realpathSync.native(dirname(path));
  if (!lstatSync(path, { throwIfNoEntry: false })) return join(folder, basename(path));
  const link = readlinkSync(path);
  // `join` would cancel a `..` against the name before it, which may be a link itself.
  return targetOf(isAbsolute(link) ? link : `${folder}/${link}`);
}

function checkParent(target: string, label: string): void {
  const folder = dirname(target);
  if (!statOf(folder)?.isDirectory())
    throw new InputError(`cannot write ${label}: there is no folder ${printable(folder)}.\nCreate it first.`);
  attempt(`write ${label}`, () => accessSync(folder, constants.W_OK));
}

export function checkOutputs(paths: readonly string[], inputs: readonly (string | undefined)[]): void {
  for (const path of paths) {
    const label = printable(path);
    const existing = statOf(path);
    if (existing && !existing.isFile())
      throw new InputError(
        `cannot write ${label}: it is ${existing.isDirectory() ? "a folder" : "not a regular file"}.`,
      );
    for (const input of existing ? inputs : []) if (input !== undefined) protectInput(input, [path]);
    const target = attempt(`write ${label}`, () => targetOf(path));
    checkParent(target, label);
    if (existing) attempt(`write ${label}`, () => accessSync(path, constants.W_OK));
  }
}

/** A temporary name, whose file or folder is removed if the process is stopped. */
function beginBeside(target: string): string {
  const temporary = join(dirname(target), `.precision-scan-${Math.random().toString(36).slice(2)}.part`);
  if (unfinished.size === 0) onUnfinished?.(true);
  unfinished.add(temporary);
  return temporary;
}

export async function writeWhole(outputs: readonly Output[]): Promise<void> {
  const moves = new Map<string, string>();
  let current = "";
  try {
    for (const { path, content } of outputs) {
      current = path;
      const target = targetOf(path);
      const temporary = beginBeside(target);
      moves.set(temporary, target);
      const descriptor = openSync(temporary, "wx");
      try {
        const replaced = statOf(target);
        if (replaced) fchmodSync(descriptor, Number(replaced.mode) & 0o777);
        await content(writerTo(descriptor));
        // Otherwise the new name can reach the disk before the bytes, and a power cut leaves neither version.
        fsyncSync(descriptor);
      } finally {
        closeSync(descriptor);
      }
    }
    for (const [temporary, target] of moves) {
      current = target;
      renameSync(temporary, target);
    }
  } catch (error) {
    throw systemError(error, `write ${printable(current)}`);
  } finally {
    discardUnfinished(moves.keys());
  }
}

function folderTargetOf(path: string): string {
  return targetOf(path.replace(/(?<=.)[\\/]+$/, ""));
}

/** A folder is never merged with another, or put in its place: what the other holds may be the only copy. */
export function checkFolderOutput(path: string): void {
  const label = printable(path);
  const target = attempt(`write ${label}`, () => folderTargetOf(path));
  const existing = statOf(target);
  if (existing && !existing.isDirectory()) throw new InputError(`cannot write ${label}: a file has that name.`);
  if (existing && attempt(`write ${label}`, () => readdirSync(target)).length > 0)
    throw new InputError(`cannot write ${label}: the folder is not empty.\nRemove it, or choose another name.`);
  checkParent(target, label);
}

/** `fill` is given an empty folder, which gets its name once `fill` has finished. */
export async function writeFolderWhole<T>(path: string, fill: (folder: string) => Promise<T>): Promise<T> {
  const target = folderTargetOf(path);
  const temporary = beginBeside(target);
  try {
    mkdirSync(temporary);
    const result = await fill(temporary);
    // Windows renames nothing onto a folder, even an empty one.
    if (statOf(target)) rmdirSync(target);
    renameSync(temporary, target);
    return result;
  } catch (error) {
    throw systemError(error, `write ${printable(path)}`);
  } finally {
    discardUnfinished([temporary]);
  }
}
