/** `torch.distributed.checkpoint`: a folder of shards, and a pickle that says where each piece of each tensor lies. */

export const SHARD_EXTENSION = ".distcp";
/** Ranks that save without talking to each other each write their own, from `__0.metadata` on. */
export const METADATA_NAMES = [".metadata", "__0.metadata"];
export const RANK_METADATA = /^__\d+\.metadata$/;
