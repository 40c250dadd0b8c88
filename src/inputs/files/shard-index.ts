/** The file that says which shard of a model holds each tensor: a JSON index, or a distributed checkpoint's metadata. */

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { withFile } from "../../bytes/files.js";
import { readUpTo } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { METADATA_NAMES, RANK_METADATA, SHARD_EXTENSION } from "../../read/distributed/file-names.js";
import { isRecord } from "../../support/collections.js";
import { InputError, messageOf } from "../../support/errors.js";
import { LIMITS } from "../../support/limits.js";
import { printable, quoted } from "../../support/text.js";

/** Only `metadata` comes before the map. */
const SEARCHED_BYTES = 2 ** 16;

/** The path of each shard, once, or undefined if the regular file at `path` is no index. */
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

/** The metadata through which a distributed checkpoint's file is read, if `path` is one and that is there. */
export function metadataOf(path: string): string | undefined {
  const name = basename(path);
  if (!name.endsWith(SHARD_EXTENSION) && !RANK_METADATA.test(name)) return undefined;
  // Spelled as `path` is, so that it is known for one of the same folder's files.
  return METADATA_NAMES.map((metadata) => path.slice(0, -name.length) + metadata).find(existsSync);
}

export function checkShards(index: string, shards: string[]): void {
  const missing = shards.find((shard) => !existsSync(shard));
  if (missing === undefined) return;
  throw new InputError(
    `the shard ${quoted(basename(missing))}, which ${printable(index)} names, is missing.\nDid the download finish?`,
  );
}
