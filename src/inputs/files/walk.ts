/** Lists all that lies under a folder. What might hold tensors and cannot be looked at is never passed over. */

import { isUtf8 } from "node:buffer";
import { accessSync, constants, readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { isNeverTensors } from "../../model/files.js";
import { type Skip, skip } from "../../read/skips.js";
import { attempt, errorCode, InputError, systemError } from "../../support/errors.js";
import { byCodePoint, printable } from "../../support/text.js";

export interface FolderEntry {
  path: string;
  /** Why it is passed over. */
  skip?: Skip;
  isHidden?: boolean;
}

export interface Name {
  /** With U+FFFD in place of each byte that is not UTF-8. */
  text: string;
  bytes: Buffer;
}

export function namesIn(folder: string): Name[] {
  return attempt(`read the folder ${printable(folder)}`, () => readdirSync(folder, "buffer"))
    .map((bytes) => ({ text: bytes.toString(), bytes }))
    .sort((left, right) => byCodePoint(left.text, right.text));
}

export function checkUtf8(path: string, { bytes }: Name): void {
  if (!isUtf8(bytes)) throw new InputError(`cannot read ${printable(path)}: its name is not UTF-8.\nRename it.`);
}

/** Undefined where nothing is at the end of the path, as for a dangling link. Any other failure is an error. */
export function statThroughLinks(path: string | Buffer): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ELOOP"].includes(errorCode(error) ?? "")) return undefined;
    throw systemError(error, `read ${printable(path.toString())}`);
  }
}

/** `path` ends in the name's text, which does not lead to the entry unless the name is UTF-8. */
export function statOfEntry(path: string, { text, bytes }: Name): Stats | undefined {
  return statThroughLinks(Buffer.concat([Buffer.from(path.slice(0, -text.length)), bytes]));
}

function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

export function walkFolder(top: string, isTensorName: (path: string) => boolean): FolderEntry[] {
  const entries: FolderEntry[] = [];
  const visited = new Set<string>();
  const passOver = (path: string, reason: string): void =>
    void entries.push({ path, skip: skip("other-file", reason) });

  function visit(path: string, name: Name): void {
    // Version control, caches and macOS keep copies and side files under such names.
    if (name.text.startsWith(".")) entries.push({ path, skip: skip("other-file", "hidden"), isHidden: true });
    else if (isNeverTensors(path) && !isReadable(path) && !statOfEntry(path, name)?.isDirectory())
      passOver(path, "cannot be opened");
    else {
      checkUtf8(path, name);
      visitTarget(path, statThroughLinks(path));
    }
  }

  function visitTarget(path: string, stats: Stats | undefined): void {
    if (stats?.isDirectory()) walk(path);
    else if (stats?.isFile()) entries.push({ path });
    else if (stats) passOver(path, "not a regular file");
    // A tensor file that is a dangling link is left in, so that opening it says so.
    else if (isTensorName(path)) entries.push({ path });
    else passOver(path, "broken link");
  }

  function walk(folder: string): void {
    const real = attempt(`read the folder ${printable(folder)}`, () => realpathSync(folder));
    if (visited.has(real)) {
      entries.push({ path: folder, skip: skip("alias", "link to a folder that is already scanned") });
      return;
    }
    visited.add(real);
    for (const name of namesIn(folder)) visit(`${folder.replace(/\/+$/, "")}/${name.text}`, name);
  }

  walk(top);
  return entries;
}
