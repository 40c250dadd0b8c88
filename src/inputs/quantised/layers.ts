/** A file's tensors by layer, together with those that the same layers have in the model's other shards. */

import { shardNames } from "../../model/files.js";
import { type Listed, leafOf, prefixOf } from "../../model/quantised.js";
import { identify, isReadable } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import type { Entry, Listing, ReadContext } from "../../read/reader.js";
import type { Part } from "../../tensor/packed/parts.js";
import { indexedShards, quantizationConfig, type Settings } from "./config.js";

/** The tensors stand for a weight, but not in a way that we know. The message is the reason that a report gives. */
export class Undecodable extends Error {}

export function quantisedWith(what: string): Undecodable {
  return new Undecodable(`quantised with ${what}`);
}

/** What the whole file or model says. */
interface Model {
  /** Its `quantization_config`, which is read only if it is needed. */
  config(): Settings;
  metadata: Settings;
  /** Set when no index says what the other shards hold, and one of them is not there. */
  hasUnknownShards: boolean;
}

/** The tensors of one layer, by what follows its name: `weight`, `weight_scale`, `weight.absmax`. */
export class Layer {
  readonly tensors = new Map<string, Listed>();
  /** Those that decoding may need. */
  readonly opened = new Map<string, Entry>();
  /** Those that are in another shard than the one that is being read. */
  readonly elsewhere = new Set<string>();
  /** A shard that holds some of them, and is not there. */
  missingShard?: string;

  constructor(
    readonly name: string,
    readonly model: Model,
  ) {}

  /** The decoders take a part's bytes as they lie. */
  part(leaf: string): Part {
    const entry = this.opened.get(leaf);
    if (!entry) throw quantisedWith(`no ${leaf}`);
    const { name, values, skip } = entry;
    if (!values) throw quantisedWith(`the ${skip?.reason}`);
    if (values.encoding || values.strides || values.bigEndian || values.negated)
      throw new Undecodable("quantised, and stored in shards or as views");
    return { name, values };
  }

  optionalPart(leaf: string): Part | undefined {
    return this.opened.has(leaf) ? this.part(leaf) : undefined;
  }
}

const SHARD_KINDS = ["safetensors", "zip", "pickle"];

/**
 * The wanted entries, which stay open. Undefined if the shard is not there, or is something else, such as a Git LFS
 * pointer: reading it in its turn says what.
 */
async function entriesIn(shard: string, context: ReadContext): Promise<Entry[] | undefined> {
  const source = context.openSibling(shard);
  const kind = source && identify(headOf(source), "");
  if (!source || !isReadable(kind) || !SHARD_KINDS.includes(kind.id)) return undefined;
  // A shard's notes, warnings and progress are told when it is read in its turn.
  const quiet = { ...context, asStored: true, note: undefined, warn: () => {}, advance: () => {} };
  const entries = new Map<string, Entry>();
  for await (const entry of (await kind.load()).read(source, quiet)) {
    const { name, aliasOf } = entry;
    const original = aliasOf === undefined ? entry : entries.get(aliasOf);
    if (original && context.wants(name)) entries.set(name, context.held.keep({ ...original, name }));
  }
  return [...entries.values()];
}

export async function layersOf({ tensors, metadata = {} }: Listing<Listed>, context: ReadContext): Promise<Layer[]> {
  let config: Settings | undefined;
  const model = { config: () => (config ??= quantizationConfig(context)), metadata, hasUnknownShards: false };
  const layers = new Map<string, Layer>();
  for (const tensor of tensors) {
    const prefix = prefixOf(tensor.name);
    const layer = layers.get(prefix) ?? new Layer(prefix.slice(0, -1), model);
    layers.set(prefix, layer);
    layer.tensors.set(leafOf(tensor.name), tensor);
  }
  const layerLacking = (name: string): Layer | undefined => {
    const layer = layers.get(prefixOf(name));
    return layer?.tensors.has(leafOf(name)) ? undefined : layer;
  };

  const places = indexedShards(context)?.filter(([name]) => layerLacking(name));
  const shards = new Set(places?.map(([, shard]) => shard) ?? shardNames(context.fileName));
  shards.delete(context.fileName);
  for (const shard of shards) {
    const entries = await entriesIn(shard, { ...context, wants: (name) => layerLacking(name) !== undefined });
    model.hasUnknownShards ||= !places && !entries;
    for (const entry of entries ?? []) {
      const { name, values } = entry;
      const layer = layerLacking(name);
      layer?.tensors.set(leafOf(name), { name, dtype: values?.dtype, shape: values?.shape ?? [] });
      layer?.opened.set(leafOf(name), entry);
      layer?.elsewhere.add(leafOf(name));
    }
  }
  for (const [name, shard] of places ?? []) {
    const layer = layerLacking(name);
    if (layer && shards.has(shard)) layer.missingShard = shard;
  }
  return [...layers.values()];
}
