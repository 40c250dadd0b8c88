/** Looking into folders. What might hold tensors and cannot be looked at is never passed over. */

import { isUtf8 } from "node:buffer";
import { readdirSync, type Stats, statSync } from "node:fs";
import { attempt, errorCode, InputError, systemError } from "../../support/errors.js";
import { byCodePoint, printable } from "../../support/text.js";

export interface Name {
  /** With U+FFFD in place of each byte that is not UTF-8. */
  text: string;
  path: string;
  /** The path as the system has it, which leads to the entry whatever its name. */
  bytes: Buffer;
}

/** `prefix` is empty, or a folder as it stands before a name. */
export function nameAt(prefix: string, name: Buffer): Name {
  return { text: String(name), path: prefix + name, bytes: Buffer.concat([Buffer.from(prefix), name]) };
}

export function prefixOf(folder: string): string {
  return folder.replace(/\/*$/, "/");
}

export function namesIn(folder: string, prefix = prefixOf(folder)): Name[] {
  return attempt(`read the folder ${printable(folder)}`, () => readdirSync(folder, "buffer"))
    .map((name) => nameAt(prefix, name))
    .sort((left, right) => byCodePoint(left.text, right.text));
}

export function checkUtf8({ path, bytes }: Name): void {
  if (!isUtf8(bytes)) throw new InputError(`cannot read ${printable(path)}: its name is not UTF-8.\nRename it.`);
}

/** Undefined where nothing is at the end of the path, as for a dangling link. Any other failure is an error. */
export function statIfThere(
  path: string | Buffer,
  stat: (path: string | Buffer) => Stats = statSync,
): Stats | undefined {
  try {
    return stat(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ELOOP"].includes(errorCode(error) ?? "")) return undefined;
    throw systemError(error, `read ${printable(String(path))}`);
  }
}
