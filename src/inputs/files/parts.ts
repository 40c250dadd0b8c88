/** Files that make one container together, such as a split GGUF or a model and its external data. */

import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, sep } from "node:path";
import { openRegular, STDIN } from "../../bytes/files.js";
import { Held } from "../../read/held.js";
import { extensionOf, identify, isReadable } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import type { Parts } from "../../read/reader.js";
import { InputError } from "../../support/errors.js";
import { siblingPath, siblingsOf } from "./siblings.js";
import type { Found } from "./sort.js";

export interface Whole extends Found {
  /** The other files that reading this one reads. */
  parts?: string[];
}

async function partsOf(path: string): Promise<Parts | undefined> {
  const source = openRegular(path);
  if (!source) return undefined;
  const held = new Held();
  try {
    const kind = identify(headOf(held.adopt(source)), extensionOf(path));
    return isReadable(kind) ? (await kind.load()).partsOf?.(source, siblingsOf(path, held)) : undefined;
  } finally {
    held.letGo();
  }
}

/** The file through which `found` is read, with the rest of its container. */
export async function wholeOf(found: Found): Promise<Whole> {
  if (found.path === STDIN || (found.skip && found.skip.code !== "copy")) return found;
  const beside = (name: string): string => siblingPath(found.path, name).replaceAll(sep, "/");
  try {
    const parts = await partsOf(found.path);
    if (!parts) return found;
    // Spelled as the folder's other files are, so that it is known for the same one.
    const lead = found.path.slice(0, -basename(found.path).length) + (parts.lead ?? basename(found.path));
    return { ...found, path: existsSync(lead) ? lead : found.path, parts: parts.others.map(beside).filter(existsSync) };
  } catch (error) {
    // Reading the file says what is wrong with it, in its turn.
    if (error instanceof InputError) return found;
    throw error;
  }
}

/** Leaves out the files that are read through another, and adds their sizes to that one's. */
export function withoutParts<File extends Whole & { size: number }>(files: File[]): File[] {
  const realParts = (wholes: File[]): Set<string> =>
    new Set(wholes.flatMap(({ parts = [] }) => parts.map((part) => realpathSync(part))));
  const read = realParts(files.filter(({ skip }) => !skip));
  const all = realParts(files);
  if (all.size === 0) return files;
  const isPart = ({ path, parts, skip }: File): boolean =>
    !parts && existsSync(path) && (skip ? all : read).has(realpathSync(path));
  const sizeOf = ({ size, skip, parts = [] }: File): number =>
    skip ? size : parts.reduce((sum, part) => sum + statSync(part).size, size);
  return files.filter((file) => !isPart(file)).map((file) => ({ ...file, size: sizeOf(file) }));
}
