/** From what the user typed to the files to read: folders, globs, shard indexes and FILE::NAME. */

import { lstatSync, readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, sep } from "node:path";
import { protectInput, STDIN } from "../../bytes/files.js";
import type { RawLayout } from "../../read/reader.js";
import { skip } from "../../read/skips.js";
import { attempt, errorCode, InputError } from "../../support/errors.js";
import { didYouMean } from "../../support/suggestions.js";
import { byCodePoint, printable, quoted } from "../../support/text.js";
import { expandGlob } from "./globs.js";
import { type Whole, wholeOf, withoutParts } from "./parts.js";
import { protectFolder } from "./protect.js";
import { checkShards, metadataOf, shardsOf } from "./shard-index.js";
import type { Found } from "./sort.js";

/** A FILE::NAME. One can stand for several files, of which any may hold the tensor. */
export interface Pick {
  file: string;
  name: string;
}

export interface InputFile extends Whole {
  size: number;
  /** Set when only these tensors are wanted. */
  picks?: Pick[];
}

function exists(path: string): boolean {
  try {
    return path === STDIN || Boolean(lstatSync(path));
  } catch (error) {
    return errorCode(error) === "EACCES";
  }
}

function readableStat(path: string): Stats {
  return attempt(`read ${printable(path)}`, () => statSync(path));
}

function missing(path: string): InputError {
  let siblings: string[] = [];
  try {
    siblings = readdirSync(dirname(path));
  } catch {
    // The folder is missing too, so there is nothing to suggest.
  }
  return new InputError(
    `cannot read ${printable(path)}: there is no such file or folder.${didYouMean(basename(path), siblings)}`,
  );
}

export async function matchingPaths(path: string): Promise<string[]> {
  if (exists(path)) return [path];
  if (path.includes("\n")) {
    throw new InputError(
      `${quoted(path)} has several lines, and is not a path.\nIf it is what "hf download" printed, give that --quiet.`,
    );
  }
  if (!/[*?[{]/.test(path)) throw missing(path);
  const matches = await expandGlob(path);
  if (matches.length === 0) throw new InputError(`no file matches ${quoted(path)}.`);
  return matches;
}

type Layout = RawLayout & { outputs?: readonly string[] };

async function filesAt(path: string, layout: Layout): Promise<Found[]> {
  const stats = path === STDIN ? undefined : readableStat(path);
  if (stats?.isDirectory()) {
    const found = (await import("./folder.js")).listFolder(path, layout);
    protectFolder(
      path,
      found.map((file) => file.path),
      layout.outputs,
    );
    return found;
  }
  const metadata = metadataOf(path);
  if (metadata) return [{ path: metadata }, { path }];
  const shards = stats?.isFile() ? shardsOf(path) : undefined;
  if (!shards) return [{ path }];
  checkShards(path, shards);
  return shards.sort(byCodePoint).map((shard) => ({ path: shard, index: path }));
}

/** A file's name may hold `::`, and so may a tensor's: the path is the first part that exists. */
function splitPick(input: string): [path: string, name?: string] {
  if (exists(input)) return [input];
  const marks = [...input.matchAll(/::/g)].map(({ index }) => index);
  const mark = marks.find((index) => exists(input.slice(0, index))) ?? marks[0];
  return mark === undefined ? [input] : [input.slice(0, mark), input.slice(mark + 2)];
}

/** Each file comes once, however many ways it is named. */
export async function expandPaths(inputs: readonly string[], layout: Layout): Promise<InputFile[]> {
  const files: InputFile[] = [];
  const byIdentity = new Map<string, InputFile>();
  const add = (whole: Whole, pick: Pick | undefined): void => {
    const path = whole.path.replaceAll(sep, "/");
    // A folder's index is passed over, but it was read, and the model does not load without it.
    if (whole.shards) protectInput(path, layout.outputs);
    const stats = whole.skip || path === STDIN ? undefined : readableStat(path);
    const identity = stats?.isFile() ? realpathSync(path) : `${whole.skip?.code}:${path}`;
    const earlier = byIdentity.get(identity);
    if (!earlier) {
      const file = { ...whole, path, size: stats?.size ?? 0, picks: pick && [pick] };
      files.push(file);
      byIdentity.set(identity, file);
      return;
    }
    earlier.picks = pick && earlier.picks && [...earlier.picks, pick];
    if (!pick && earlier.path !== path)
      files.push({ path, size: 0, skip: skip("alias", `the same file as ${earlier.path}`) });
  };
  // Each of a thousand shards leads to the same metadata, which is parsed once.
  const wholes = new Map<string, Whole>();
  const wholeOnce = async (found: Found): Promise<Whole> => {
    if (found.skip || found.index) return wholeOf(found);
    const whole = wholes.get(found.path) ?? (await wholeOf(found));
    wholes.set(found.path, whole);
    return whole;
  };
  for (const input of inputs) {
    const [path, name] = splitPick(input);
    const pick = name === undefined ? undefined : { file: path, name };
    for (const match of await matchingPaths(path))
      for (const found of await filesAt(match, layout)) add(await wholeOnce(found), pick);
  }
  return withoutParts(files);
}
