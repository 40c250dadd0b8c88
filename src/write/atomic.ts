/** Writes files whole or not at all: to temporary names beside them, which are renamed once all are complete. */
import {
  accessSync,
  closeSync,
  constants,
  fchmodSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { STDIN } from "../bytes/files.js";
import { attempt, InputError, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";
import { type Write, writerTo } from "./buffered.js";

export interface Output {
  path: string;
  content(write: Write): Promise<void>;
}

const unfinished = new Set<string>();
let onUnfinished: ((any: boolean) => void) | undefined;

/** Lets the owner of the process listen for signals only while there is something to clean up. */
export function watchUnfinished(listener: typeof onUnfinished): void {
  onUnfinished = listener;
}

export function discardUnfinished(paths: Iterable<string> = unfinished): void {
  for (const path of paths) {
    rmSync(path, { force: true });
    unfinished.delete(path);
  }
  if (unfinished.size === 0) onUnfinished?.(false);
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** An output that is a symbolic link is written where the link points. */
function targetOf(path: string): string {
  return statOf(path) ? realpathSync(path) : resolve(path);
}

export function checkOutputs(paths: readonly string[], inputs: readonly (string | undefined)[]): void {
  for (const path of paths) {
    const label = printable(path);
    const existing = statOf(path);
    if (existing && !existing.isFile())
      throw new InputError(
        `cannot write ${label}: it is ${existing.isDirectory() ? "a folder" : "not a regular file"}.`,
      );
    const isSame = (other: Stats | undefined): boolean => other?.ino === existing?.ino && other?.dev === existing?.dev;
    if (
      existing &&
      inputs.some((input) => input !== undefined && isSame(statOf(input === STDIN ? "/dev/stdin" : input)))
    ) {
      throw new InputError(`cannot write ${label}: it is also an input, and would be replaced.\nChoose another name.`);
    }
    const folder = dirname(targetOf(path));
    if (!statOf(folder)?.isDirectory())
      throw new InputError(`cannot write ${label}: there is no folder ${printable(dirname(path))}.\nCreate it first.`);
    attempt(`write ${label}`, () => accessSync(folder, constants.W_OK));
    if (existing) attempt(`write ${label}`, () => accessSync(path, constants.W_OK));
  }
}

export async function writeWhole(outputs: readonly Output[]): Promise<void> {
  const moves = new Map<string, string>();
  let current = "";
  try {
    for (const { path, content } of outputs) {
      current = path;
      const target = targetOf(path);
      const temporary = join(dirname(target), `.precision-scan-${Math.random().toString(36).slice(2)}.part`);
      if (unfinished.size === 0) onUnfinished?.(true);
      unfinished.add(temporary);
      moves.set(temporary, target);
      const descriptor = openSync(temporary, "wx");
      try {
        const replaced = statOf(target);
        if (replaced) fchmodSync(descriptor, replaced.mode & 0o777);
        await content(writerTo(descriptor));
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
