/** The other `.bin` shards of a model, in which a weight may have its codes or its scales. */

import { readUpTo } from "../../bytes/source.js";
import { recordMembers } from "../appended/records.js";
import type { Held } from "../held.js";
import { HEAD_BYTES } from "../identify.js";
import { pickleReader } from "../pickle/readers.js";
import type { Member, ReadContext } from "../reader.js";
import { zipReader } from "../readers.js";
import type { StoredTensor } from "../safetensors/header.js";
import type { Shards } from "../safetensors/layers.js";
import { indexedPlaces, SHARD_NAME } from "../safetensors/model-files.js";

const USUAL_NAME = "pytorch_model.bin";

export function isShard(context: ReadContext): boolean {
  return SHARD_NAME.test(context.fileName) || indexedPlaces(USUAL_NAME, context) !== undefined;
}

/** Undefined unless safetensors would store it in the same bytes. */
export function asStoredTensor({ name, values }: Member): StoredTensor | undefined {
  if (!values || values.encoding || values.strides || values.bigEndian || values.negated) return undefined;
  const { dtype, shape, source } = values;
  return dtype.safetensors ? { name, dtype: dtype.safetensors, shape, source } : undefined;
}

/** A view is given under a dtype that no scheme takes, so that its weight is unread, and not taken for plain. */
function storedOrUnusable(member: Member): StoredTensor | undefined {
  const { name, values } = member;
  if (!values || values.encoding) return undefined;
  const { dtype, shape, source } = values;
  return asStoredTensor(member) ?? { name, dtype: `${dtype.name} view`, shape, source };
}

/** The sources of the tensors that it gives are kept in `held`. */
export function torchShards(context: ReadContext, held: Held): Shards {
  // A shard's notes, warnings and progress are told when it is read in its turn.
  const quiet = { ...context, asStored: true, note: undefined, warn: () => {}, advance: () => {} };
  return {
    usualName: USUAL_NAME,
    async tensorsOf(shard, wants) {
      const head = readUpTo(shard, 0, HEAD_BYTES);
      if (!zipReader.recognises(head) && !pickleReader.recognises(head)) return undefined;
      const tensors = new Map<string, StoredTensor>();
      for await (const member of recordMembers(shard, { ...quiet, wants })) {
        const { name, aliasOf } = member;
        const tensor = aliasOf === undefined ? storedOrUnusable(member) : tensors.get(aliasOf);
        if (!tensor || !wants(name)) continue;
        held.keepSource(tensor.source);
        tensors.set(name, { ...tensor, name });
      }
      return [...tensors.values()];
    },
  };
}
