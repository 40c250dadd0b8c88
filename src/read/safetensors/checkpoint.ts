/** What lies around a safetensors file: the model's other shards, and its config. */

import { parsePythonJson } from "../../bytes/json-document.js";
import { readUpTo, release, type Source } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { groupBy, isRecord } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { prefixOf } from "../quantised-names.js";
import type { ReadContext } from "../reader.js";
import { type Contents, contentsOf, type StoredTensor, startsAsSafetensors } from "./header.js";

/** The tensors of one layer, by what follows its prefix: `weight`, `weight_scale`, `weight.absmax`. */
export interface Layer {
  /** With its closing dot. */
  prefix: string;
  tensors: Map<string, StoredTensor>;
  /** A shard that holds some of them, and is not there. */
  missingShard?: string;
}

const SHARD_NAME = /^(.*)-(\d{1,6})-of-(\d{1,6})(\.safetensors)$/s;

type Place = { name: string; shard: string };

/** Undefined for something else under a shard's name, such as a Git LFS pointer. Reading it in its turn says what. */
function tensorsOf(shard: Source): StoredTensor[] | undefined {
  return startsAsSafetensors(readUpTo(shard, 0, 64)) ? contentsOf(shard).tensors : undefined;
}

export class Checkpoint {
  private readonly own: Map<string, StoredTensor[]>;
  private readonly opened: Source[] = [];
  private readonly shards = new Map<string, Map<string, StoredTensor>>();
  private readonly elsewhere: Map<string, Place[]>;
  /** Set when no index says what the other shards hold, and one of them is not there. */
  hasUnknownShards = false;
  /** The `quantization_config` of the model, or nothing. */
  readonly config: Record<string, unknown>;

  constructor(
    readonly contents: Contents,
    private readonly context: ReadContext,
  ) {
    this.own = groupBy(contents.tensors, ({ name }) => prefixOf(name));
    this.config = this.readConfig();
    const places = this.indexedPlaces() ?? this.numberedPlaces();
    this.elsewhere = groupBy(
      places.filter(({ name, shard }) => shard !== context.fileName && this.own.has(prefixOf(name))),
      ({ name }) => prefixOf(name),
    );
  }

  private withSibling<T>(name: string, use: (source: Source) => T): T | undefined {
    const source = this.context.openSibling(name);
    try {
      return source && use(source);
    } finally {
      if (source) release(source);
    }
  }

  private readJson(name: string): Record<string, unknown> {
    const document = this.withSibling(name, (source) => {
      checkLimit(source.label, LIMITS.modelJson, source.size);
      return parsePythonJson(decodeText(readUpTo(source, 0, source.size)), source.label);
    });
    return isRecord(document) ? document : {};
  }

  private readConfig(): Record<string, unknown> {
    const model = this.readJson("config.json");
    const text = isRecord(model.text_config) ? model.text_config : {};
    const config = [model.quantization_config, text.quantization_config, model.compression_config].find(isRecord);
    if (config) return config;
    const { quantization } = this.readJson("hf_quant_config.json");
    return isRecord(quantization) ? { ...quantization, quant_method: "modelopt" } : {};
  }

  private indexedPlaces(): Place[] | undefined {
    const { fileName } = this.context;
    for (const stem of new Set([fileName.replace(SHARD_NAME, "$1$4"), "model.safetensors"])) {
      const { weight_map: map } = this.readJson(`${stem}.index.json`);
      if (!isRecord(map) || !Object.values(map).includes(fileName)) continue;
      return Object.entries(map).flatMap(([name, shard]) => (typeof shard === "string" ? { name, shard } : []));
    }
    return undefined;
  }

  /** Without an index, the shards' own numbers lead to the others. */
  private numberedPlaces(): Place[] {
    const [, stem, number, total, extension] = SHARD_NAME.exec(this.context.fileName) ?? [];
    const places: Place[][] = [];
    for (let other = 1; other <= Number(total); other++) {
      if (other === Number(number)) continue;
      const shard = `${stem}-${String(other).padStart(number.length, "0")}-of-${total}${extension}`;
      const tensors = this.withSibling(shard, tensorsOf);
      if (tensors) places.push(tensors.map(({ name }) => ({ name, shard })));
      else this.hasUnknownShards = true;
    }
    return places.flat();
  }

  private tensorAt({ name, shard }: Place): StoredTensor | undefined {
    if (!this.shards.has(shard)) {
      const source = this.context.openSibling(shard);
      if (source) this.opened.push(source);
      const tensors = source && tensorsOf(source);
      this.shards.set(shard, new Map(tensors?.map((tensor) => [tensor.name, tensor])));
    }
    return this.shards.get(shard)?.get(name);
  }

  /** Each layer that has a tensor in this file, with those that it has in the other shards. */
  *layers(): Generator<Layer> {
    for (const [prefix, own] of this.own) {
      const layer: Layer = {
        prefix,
        tensors: new Map(own.map((tensor) => [tensor.name.slice(prefix.length), tensor])),
      };
      for (const place of this.elsewhere.get(prefix) ?? []) {
        const leaf = place.name.slice(prefix.length);
        if (layer.tensors.has(leaf)) continue;
        const tensor = this.tensorAt(place);
        if (tensor) layer.tensors.set(leaf, tensor);
        else layer.missingShard = place.shard;
      }
      yield layer;
    }
  }

  close(): void {
    for (const source of this.opened.splice(0)) release(source);
  }
}
