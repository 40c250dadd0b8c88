/** `torch.distributed.checkpoint`: a folder of shards, and a pickle that says where each piece of each tensor lies. */

import { pickleReader } from "../pickle/readers.js";
import type { Reader } from "../reader.js";

export const SHARD_EXTENSION = ".distcp";
/** Ranks that save without talking to each other each write their own, from `__0.metadata` on. */
export const METADATA_NAMES = [".metadata", "__0.metadata"];
export const RANK_METADATA = /^__\d+\.metadata$/;

export const distributedReader: Reader = {
  takes: "file",
  kind: "a distributed checkpoint's metadata",
  extensions: [],
  recognises: (head) =>
    pickleReader.recognises(head) &&
    /torch\.distributed\.[\w.]*checkpoint\.metadata/.test(head.toString("latin1", 0, 72)),
  parts: async (source, fileName, openSibling) =>
    (await import("./metadata.js")).partsOf(source, { fileName, openSibling }),
  async *read(source, context) {
    yield* (await import("./members.js")).checkpointMembers(source, context);
  },
};

/** Shards are read through their metadata. This reads one that none has claimed. */
export const strayShardReader: Pick<Reader, "kind" | "read"> = {
  kind: "a shard of a distributed checkpoint",
  async *read(source, context) {
    yield (await import("./members.js")).strayShard(source, context);
  },
};
