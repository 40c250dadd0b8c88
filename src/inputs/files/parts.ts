/** Files that belong together: a model's shards and their index, a split GGUF, a graph and its external data. */

import { existsSync } from "node:fs";
import { basename, dirname, join, posix, sep, win32 } from "node:path";
import { openRegular, protectInput, STDIN, withFile } from "../../bytes/files.js";
import { readUpTo, type Source } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { METADATA_NAMES, RANK_METADATA, SHARD_EXTENSION } from "../../read/distributed/file-names.js";
import { Held } from "../../read/held.js";
import { extensionOf, identify, isReadable } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import type { Siblings } from "../../read/reader.js";
import type { Skip } from "../../read/skips.js";
import { isRecord } from "../../support/collections.js";
import { InputError, messageOf } from "../../support/errors.js";
import { LIMITS } from "../../support/limits.js";
import { printable, quoted } from "../../support/text.js";

export interface Found {
  path: string;
  /** Why it is passed over. */
  skip?: Skip;
  /** For an unread file, what the filters call it: its path from the folder that was given. */
  name?: string;
  /** For an unread file of a kind that we know, how to convert it. */
  hint?: string;
  /** The shard index that named it. */
  index?: string;
  /** The other files that reading this one reads. */
  parts?: string[];
}

/** In an index, only `metadata` comes before the map. */
const SEARCHED_BYTES = 2 ** 16;

/**
 * Only the spelling is held to the folder. Links in it are the user's own, and are followed: every file in the Hub's
 * cache is one.
 */
export function siblingPath(path: string, relativePath: string): string {
  const normal = posix.normalize(relativePath.replaceAll("\\", "/"));
  if (win32.parse(relativePath).root !== "" || /^\.\.(\/|$)|\0/.test(normal)) {
    throw new InputError(
      `${printable(path)} names ${quoted(relativePath)}, which is outside its own folder.\nA file may refer only to files beside it or below it.`,
    );
  }
  return join(dirname(path), normal);
}

/** Each sibling is opened once, and is kept in `held`. */
export function siblingsOf(path: string, held: Held, outputs?: readonly string[]): Siblings {
  const opened = new Map<string, Source>();
  function openSibling(relativePath: string): Source | undefined {
    if (opened.has(relativePath)) return opened.get(relativePath);
    const sibling = siblingPath(path, relativePath);
    if (path === STDIN || !existsSync(sibling)) return undefined;
    protectInput(sibling, outputs);
    const source = openRegular(sibling);
    if (source) opened.set(relativePath, held.adopt(source));
    return source;
  }
  return { fileName: basename(path), openSibling };
}

/** Spelled as `path` is, so that it is known for one of the same folder's files. */
function beside(path: string, name: string): string {
  return path.slice(0, -basename(path).length) + name;
}

/** The file through which `path` is read, with the rest of its container. Undefined if it is all of that itself. */
export async function wholeOf(path: string): Promise<Found | undefined> {
  const held = new Held();
  try {
    const source = path === STDIN ? undefined : openRegular(path);
    const kind = source && identify(headOf(held.adopt(source)), extensionOf(path));
    const parts = source && isReadable(kind) && (await kind.load()).partsOf?.(source, siblingsOf(path, held));
    if (!parts) return undefined;
    const lead = beside(path, parts.lead ?? basename(path));
    const others = parts.others.map((name) => siblingPath(path, name).replaceAll(sep, "/"));
    return { path: existsSync(lead) ? lead : path, parts: others.filter(existsSync) };
  } catch (error) {
    // Reading the file says what is wrong with it, in its turn.
    if (error instanceof InputError) return undefined;
    throw error;
  } finally {
    held.letGo();
  }
}

/** The metadata through which a distributed checkpoint's file is read, if `path` is one and that is there. */
export function metadataOf(path: string): string | undefined {
  if (!basename(path).endsWith(SHARD_EXTENSION) && !RANK_METADATA.test(basename(path))) return undefined;
  return METADATA_NAMES.map((name) => beside(path, name)).find(existsSync);
}

/** The path of each shard, once, or undefined if `path` is no index. */
export function shardsOf(path: string): string[] | undefined {
  if (!/\.json$/i.test(path)) return undefined;
  const text = withFile(path, (source) => {
    const isIndex = /"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"/.test(decodeText(readUpTo(source, 0, SEARCHED_BYTES)));
    return isIndex && source.size <= LIMITS.modelJson.most ? decodeText(readUpTo(source, 0, source.size)) : undefined;
  });
  if (text === undefined) return undefined;
  const damaged = (why: string): InputError => new InputError(`${printable(path)} is a damaged shard index: ${why}.`);
  let index: unknown;
  try {
    index = JSON.parse(text);
  } catch (error) {
    throw damaged(printable(messageOf(error)));
  }
  if (!isRecord(index) || !isRecord(index.weight_map)) return undefined;
  return [...new Set(Object.values(index.weight_map))].map((shard) => {
    if (typeof shard !== "string") throw damaged("its weight_map holds something other than file names");
    return join(dirname(path), shard);
  });
}

export function checkShards(index: string, shards: string[]): void {
  const missing = shards.find((shard) => !existsSync(shard));
  if (missing === undefined) return;
  throw new InputError(
    `the shard ${quoted(basename(missing))}, which ${printable(index)} names, is missing.\nDid the download finish?`,
  );
}
