/** Sorts a file's tensors into quantised weights, what belongs to those, and the rest. */

import { readUpTo } from "../../bytes/source.js";
import { sumOf } from "../../support/collections.js";
import { addPackedEncodings } from "../../tensor/packed/encodings.js";
import { product } from "../../tensor/shape.js";
import type { PackedValues } from "../../tensor/values.js";
import { Held } from "../held.js";
import { HEAD_BYTES } from "../identify.js";
import {
  isActivationScale,
  isScaleName,
  isSparseName,
  leafOf,
  looksLikeCodes,
  packedSchemeOf,
  weightNameOf,
} from "../quantised-names.js";
import type { Member, ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { type Candidate, Undecodable } from "./candidate.js";
import { sparseTensor, tiledSchemeOf } from "./compressed-tensors.js";
import { type Contents, contentsOf, denseOf, plainMember, type StoredTensor, startsAsSafetensors } from "./header.js";
import { type Layer, layersOf, type Shards } from "./layers.js";
import { quantizationConfig } from "./model-files.js";
import { scaledWeight } from "./schemes.js";

/** What stands for each stored tensor that is not a plain one. Null for a part that is read with its weight. */
type Members = Map<StoredTensor, Member | null>;

function mayBeCodes(tensor: StoredTensor): boolean {
  const values = denseOf(tensor);
  return values !== undefined && product(values.shape) > 0 && looksLikeCodes(tensor.name, values);
}

function companion(tensor: StoredTensor, partOf: string | undefined, reason: string): Member {
  return { ...plainMember(tensor), skip: skip("quantisation", reason), partOf };
}

class Sorting {
  readonly members: Members = new Map();
  private readonly own: Set<StoredTensor>;
  private readonly config: Record<string, unknown>;

  constructor(
    private readonly contents: Contents,
    private readonly hasUnknownShards: boolean,
    private readonly context: ReadContext,
  ) {
    this.own = new Set(contents.tensors);
    this.config = quantizationConfig(context);
  }

  /** Whether something says that codes without scales are not what they seem. */
  private expectsScales(): boolean {
    return this.config.quant_method !== undefined || this.hasUnknownShards;
  }

  private standsForWeight({ tensors, missingShard }: Layer, leaf: string, tensor: StoredTensor): boolean {
    if (isSparseName(leaf))
      return [...tensors.keys()].some(isScaleName) || missingShard !== undefined || this.expectsScales();
    // These are known by the tensors beside them, whatever their type: under FSDP, bitsandbytes packs into floats.
    if (tiledSchemeOf(leaf, tensors) || packedSchemeOf(leaf, tensors, undefined)) return true;
    return !isScaleName(leaf) && mayBeCodes(tensor);
  }

  private sparseWeight(candidate: Candidate): PackedValues | undefined {
    const { codes } = candidate;
    const name = weightNameOf(codes.name);
    const sparse = sparseTensor(candidate, this.own.has(codes) && this.context.wants(name));
    if (product(sparse.shape) === 0 || !looksLikeCodes(name, sparse)) return sparse;
    const scaled = scaledWeight({ ...candidate, leaf: "weight" }, sparse);
    const mayBeValues = sparse.dtype.kind === "float" && !this.expectsScales();
    return scaled ?? (mayBeValues ? sparse : undefined);
  }

  /** Undefined if it is in no scheme that we decode. Throws `Undecodable` if it only starts out as one. */
  private weightOf(layer: Layer, leaf: string, codes: StoredTensor): PackedValues | undefined {
    const { tensors, missingShard } = layer;
    if (missingShard || packedSchemeOf(leaf, tensors, undefined)) return undefined;
    const candidate = { layer, leaf, codes, config: this.config, metadata: this.contents.metadata };
    if (isSparseName(leaf)) return this.sparseWeight(candidate);
    return (tiledSchemeOf(leaf, tensors) ?? scaledWeight)(candidate);
  }

  /** Gives the name of the member that the codes become. */
  private keepDecoded({ tensors }: Layer, codes: StoredTensor, values: PackedValues): string {
    const name = weightNameOf(codes.name);
    for (const part of values.parts) {
      const tensor = tensors.get(leafOf(part.name));
      // The weight's own shard may not be among the inputs, so a part that is away from it is listed.
      const away = { name: part.name, partOf: name, skip: skip("quantisation", "part of a weight in another shard") };
      if (tensor) this.members.set(tensor, this.own.has(codes) ? null : away);
    }
    this.members.set(codes, { name, unordered: true, values });
    return name;
  }

  /** Why codes that were not decoded still stand for a weight, if they do. */
  private whyUnread({ tensors, missingShard }: Layer, leaf: string, hasScales: boolean): string | undefined {
    const scheme = packedSchemeOf(leaf, tensors, this.config.quant_method);
    if (scheme) return `${scheme} weight`;
    if (missingShard) return `quantised with parts in the missing shard ${missingShard}`;
    if (hasScales && !isSparseName(leaf)) return "quantised with scales in a layout that is not known";
    const isExpected = this.expectsScales() || leaf.endsWith("_packed") || isSparseName(leaf);
    return isExpected ? "quantised with scales that were not found" : undefined;
  }

  /** `faults` has each weight that was not decoded, and why if that is known. Gives the name of the first unread one. */
  private keepUnread(layer: Layer, faults: Map<StoredTensor, string | undefined>): string | undefined {
    const { members } = this;
    const scales = [...layer.tensors]
      .filter(([leaf, tensor]) => isScaleName(leaf) && !isActivationScale(leaf) && !members.has(tensor))
      .map(([, tensor]) => tensor);
    const hasScales = scales.length > 0;
    let first: string | undefined;
    for (const [codes, fault] of faults) {
      const reason = fault ?? this.whyUnread(layer, leafOf(codes.name), hasScales);
      if (!reason) continue;
      const parts = scales.splice(0);
      const bytes = sumOf([codes, ...parts], ({ source }) => source.size);
      members.set(codes, { ...plainMember(codes), skip: unread(reason, bytes) });
      for (const part of parts) members.set(part, companion(part, codes.name, "part of an unread weight"));
      first ??= codes.name;
    }
    return first;
  }

  /** `owner` names the layer's weight, if that is quantised. */
  private keepCompanions({ tensors }: Layer, owner: string | undefined): void {
    const { members } = this;
    for (const [leaf, tensor] of tensors) {
      if (leaf === "scaled_fp8") members.set(tensor, companion(tensor, undefined, "ComfyUI's marker"));
      else if (owner === undefined) continue;
      else if (leaf === "comfy_quant") members.set(tensor, companion(tensor, owner, "ComfyUI's settings"));
      else if (isActivationScale(leaf)) members.set(tensor, companion(tensor, owner, "scale for activations"));
    }
  }

  sort(layer: Layer): void {
    const decoded: string[] = [];
    const faults = new Map<StoredTensor, string | undefined>();
    for (const [leaf, codes] of layer.tensors) {
      if (!this.standsForWeight(layer, leaf, codes)) continue;
      try {
        const values = this.weightOf(layer, leaf, codes);
        if (values) decoded.push(this.keepDecoded(layer, codes, values));
        else faults.set(codes, undefined);
      } catch (error) {
        if (!(error instanceof Undecodable)) throw error;
        faults.set(codes, `quantised with ${error.message}`);
      }
    }
    const firstUnread = this.keepUnread(layer, faults);
    this.keepCompanions(layer, decoded.at(0) ?? firstUnread);
  }
}

/** The members that `contents` stand for. They may read from the other shards, which `shards` keeps open. */
export async function quantisedMembers(contents: Contents, shards: Shards, context: ReadContext): Promise<Member[]> {
  addPackedEncodings();
  const { layers, hasUnknownShards } = await layersOf(contents.tensors, shards, context);
  const sorting = new Sorting(contents, hasUnknownShards, context);
  for (const layer of layers) sorting.sort(layer);
  return contents.tensors.flatMap((tensor) => {
    const member = sorting.members.get(tensor);
    return member === null ? [] : (member ?? plainMember(tensor));
  });
}

export async function* safetensorsMembers(contents: Contents, context: ReadContext): AsyncGenerator<Member> {
  const held = new Held();
  const shards: Shards = {
    usualName: "model.safetensors",
    async tensorsOf(shard, wants) {
      if (!startsAsSafetensors(readUpTo(shard, 0, HEAD_BYTES))) return undefined;
      const tensors = contentsOf(shard).tensors.filter(({ name }) => wants(name));
      if (tensors.length > 0) held.keepSource(shard);
      return tensors;
    },
  };
  try {
    yield* await quantisedMembers(contents, shards, context);
  } finally {
    held.letGo();
  }
}
