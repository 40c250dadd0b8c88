/** From what the user typed to the files to read: folders, globs, shard indexes and FILE::NAME. */

import { existsSync, lstatSync, readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, sep } from "node:path";
import { STDIN } from "../../bytes/files.js";
import type { RawLayout } from "../../read/reader.js";
import { skip } from "../../read/skips.js";
import { sumOf } from "../../support/collections.js";
import { attempt, errorCode, InputError } from "../../support/errors.js";
import { didYouMean } from "../../support/suggestions.js";
import { byCodePoint, printable, quoted } from "../../support/text.js";
import { checkShards, type Found, metadataOf, shardsOf, wholeOf } from "./parts.js";

/** A FILE::NAME. One can stand for several files, of which any may hold the tensor. */
export interface Pick {
  file: string;
  name: string;
  isFound?: boolean;
}

export interface InputFile extends Found {
  /** With its parts. */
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
  const matches = await (await import("./globs.js")).expandGlob(path);
  if (matches.length === 0) throw new InputError(`no file matches ${quoted(path)}.`);
  return matches;
}

type Layout = RawLayout & { outputs?: readonly string[] };

async function filesAt(path: string, layout: Layout): Promise<Found[]> {
  if (path === STDIN) return [{ path }];
  if (readableStat(path).isDirectory()) return (await import("./folder.js")).listFolder(path, layout, layout.outputs);
  const metadata = metadataOf(path);
  if (metadata) return [{ path: metadata }, { path }];
  const shards = shardsOf(path);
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

/** Leaves out the files that are read through another. */
function withoutParts(files: InputFile[]): InputFile[] {
  const realParts = (wholes: InputFile[]): Set<string> =>
    new Set(wholes.flatMap(({ parts = [] }) => parts.map((part) => realpathSync(part))));
  const read = realParts(files.filter(({ skip }) => !skip));
  const all = realParts(files);
  if (all.size === 0) return files;
  return files.filter(
    ({ path, parts, skip }) => parts || !existsSync(path) || !(skip ? all : read).has(realpathSync(path)),
  );
}

/** Each file comes once, however many ways it is named. */
export async function expandPaths(inputs: readonly string[], layout: Layout): Promise<InputFile[]> {
  const files: InputFile[] = [];
  const byIdentity = new Map<string, InputFile>();
  // Each of a thousand shards leads to the same metadata, which is parsed once.
  const wholes = new Map<string, Found | undefined>();

  async function add(found: Found, pick: Pick | undefined): Promise<void> {
    const mayHaveParts = !found.skip || found.skip.code === "copy";
    if (mayHaveParts && !wholes.has(found.path)) wholes.set(found.path, await wholeOf(found.path));
    const whole = mayHaveParts ? { ...found, ...wholes.get(found.path) } : found;
    const path = whole.path.replaceAll(sep, "/");
    const stats = whole.skip || path === STDIN ? undefined : readableStat(path);
    const identity = stats?.isFile() ? realpathSync(path) : `${whole.skip?.code}:${path}`;
    const earlier = byIdentity.get(identity);
    if (!earlier) {
      const size = stats ? stats.size + sumOf(whole.parts ?? [], (part) => statSync(part).size) : 0;
      const file = { ...whole, path, size, picks: pick && [pick] };
      files.push(file);
      byIdentity.set(identity, file);
      return;
    }
    earlier.picks = pick && earlier.picks && [...earlier.picks, pick];
    if (!pick && earlier.path !== path)
      files.push({ path, size: 0, skip: skip("alias", `the same file as ${earlier.path}`) });
  }

  for (const input of inputs) {
    const [path, name] = splitPick(input);
    const pick = name === undefined ? undefined : { file: path, name };
    for (const match of await matchingPaths(path))
      for (const found of await filesAt(match, layout)) await add(found, pick);
  }
  return withoutParts(files);
}
