/** A file's tensors by layer, together with those that the same layers have in the model's other shards. */

import { shardNames } from "../../model/files.js";
import { type Listed, leafOf, prefixOf } from "../../model/quantised.js";
import { identify, isReadable } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import type { Entry, ReadContext } from "../../read/reader.js";
import { groupBy } from "../../support/collections.js";
import { indexedPlaces } from "./model-files.js";

/** The tensors of one layer, by what follows its prefix: `weight`, `weight_scale`, `weight.absmax`. */
export interface Layer {
  /** With its closing dot. */
  prefix: string;
  tensors: Map<string, Listed>;
  /** Those that decoding may need. */
  opened: Map<string, Entry>;
  /** A shard that holds some of them, and is not there. */
  missingShard?: string;
}

interface Layers {
  layers: Layer[];
  /** Set when no index says what the other shards hold, and one of them is not there. */
  hasUnknownShards: boolean;
}

const SHARD_KINDS = ["safetensors", "zip", "pickle"];

/**
 * The wanted entries, which stay open. Undefined if the shard is not there, or is something else, such as a Git LFS
 * pointer: reading it in its turn says what.
 */
async function entriesIn(
  shard: string,
  wants: ReadContext["wants"],
  context: ReadContext,
): Promise<Entry[] | undefined> {
  const source = context.openSibling(shard);
  const kind = source && identify(headOf(source), "");
  if (!source || !isReadable(kind) || !SHARD_KINDS.includes(kind.id)) return undefined;
  // A shard's notes, warnings and progress are told when it is read in its turn.
  const quiet = { ...context, wants, asStored: true, note: undefined, warn: () => {}, advance: () => {} };
  const entries = new Map<string, Entry>();
  for await (const entry of (await kind.load()).read(source, quiet)) {
    const { name, aliasOf } = entry;
    const original = aliasOf === undefined ? entry : entries.get(aliasOf);
    if (original && wants(name)) entries.set(name, context.held.keep({ ...original, name }));
  }
  return [...entries.values()];
}

export async function layersOf(own: Listed[], context: ReadContext): Promise<Layers> {
  const byPrefix = new Map<string, Layer>();
  for (const [prefix, listed] of groupBy(own, ({ name }) => prefixOf(name))) {
    const tensors = new Map(listed.map((tensor) => [leafOf(tensor.name), tensor]));
    byPrefix.set(prefix, { prefix, tensors, opened: new Map() });
  }
  const layerLacking = (name: string): Layer | undefined => {
    const layer = byPrefix.get(prefixOf(name));
    return layer?.tensors.has(leafOf(name)) ? undefined : layer;
  };

  const places = indexedPlaces(context)?.filter(({ name }) => layerLacking(name));
  const shards = new Set(places?.map(({ shard }) => shard) ?? shardNames(context.fileName));
  shards.delete(context.fileName);
  let hasUnknownShards = false;
  for (const shard of shards) {
    const entries = await entriesIn(shard, (name) => layerLacking(name) !== undefined, context);
    hasUnknownShards ||= !places && !entries;
    for (const entry of entries ?? []) {
      const { name, values } = entry;
      const layer = layerLacking(name);
      layer?.tensors.set(leafOf(name), { name, dtype: values?.dtype, shape: values?.shape ?? [] });
      layer?.opened.set(leafOf(name), entry);
    }
  }
  for (const { name, shard } of places ?? []) {
    const layer = layerLacking(name);
    if (layer && shards.has(shard)) layer.missingShard = shard;
  }
  return { layers: [...byPrefix.values()], hasUnknownShards };
}
