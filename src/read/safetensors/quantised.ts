/** Sorts a file's tensors into quantised weights, what belongs to those, and the rest. */

import { sumOf } from "../../support/collections.js";
import { product } from "../../tensor/shape.js";
import {
  isActivationScale,
  isScaleName,
  looksLikeCodes,
  packedSchemeOf,
  scaleNamesOf,
  weightNameOf,
} from "../quantised-names.js";
import type { Member, ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { Checkpoint, type Layer } from "./checkpoint.js";
import { type Contents, denseOf, plainMember, type StoredTensor } from "./header.js";
import { decodedWeight, Undecodable } from "./schemes.js";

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

  constructor(private readonly checkpoint: Checkpoint) {
    this.own = new Set(checkpoint.contents.tensors);
  }

  /** The name of the member that the codes became. Undefined if there is no scale under a name that we know. */
  private decode(layer: Layer, leaf: string, codes: StoredTensor): string | undefined {
    const scale = scaleNamesOf(leaf)
      .map((name) => layer.tensors.get(name))
      .find((tensor) => tensor !== undefined);
    if (!scale) return undefined;
    const values = decodedWeight({ layer, leaf, codes, scale, checkpoint: this.checkpoint });
    const name = weightNameOf(codes.name);
    for (const part of values.parts) {
      const tensor = layer.tensors.get(part.name.slice(layer.prefix.length));
      if (!tensor) continue;
      // The weight's own shard may not be among the inputs, so a part that is away from it is listed.
      const away = { name: part.name, partOf: name, skip: skip("quantisation", "part of a weight in another shard") };
      this.members.set(tensor, this.own.has(codes) ? null : away);
    }
    this.members.set(codes, { name, unordered: true, values });
    return name;
  }

  /** Why codes that were not decoded still stand for a weight, if they do. */
  private whyUnread({ tensors, missingShard }: Layer, leaf: string, hasScales: boolean): string | undefined {
    const { config, hasUnknownShards } = this.checkpoint;
    const scheme = packedSchemeOf(leaf, tensors, config.quant_method);
    if (scheme) return `${scheme} weight`;
    if (missingShard) return `quantised with parts in the missing shard ${missingShard}`;
    if (hasScales) return "quantised with scales in a layout that is not known";
    const isExpected = config.quant_method !== undefined || hasUnknownShards || leaf.endsWith("_packed");
    return isExpected ? "quantised with scales that were not found" : undefined;
  }

  sort(layer: Layer): void {
    const { members } = this;
    const { tensors, missingShard } = layer;
    const undecoded = new Map<string, string | undefined>();
    let owner: string | undefined;
    for (const [leaf, codes] of tensors) {
      // Sparse weights, and bitsandbytes' under FSDP, are packed into a floating type.
      const isForeign = packedSchemeOf(leaf, tensors, undefined) !== undefined;
      if (!isForeign && (isScaleName(leaf) || !mayBeCodes(codes))) continue;
      try {
        const name = isForeign || missingShard ? undefined : this.decode(layer, leaf, codes);
        if (name === undefined) undecoded.set(leaf, undefined);
        owner ??= name;
      } catch (error) {
        if (!(error instanceof Undecodable)) throw error;
        undecoded.set(leaf, `quantised with ${error.message}`);
      }
    }

    const scales = [...tensors].filter(
      ([leaf, tensor]) => isScaleName(leaf) && !isActivationScale(leaf) && !members.has(tensor),
    );
    const hasScales = scales.length > 0;
    for (const [leaf, fault] of undecoded) {
      const codes = tensors.get(leaf);
      const reason = fault ?? this.whyUnread(layer, leaf, hasScales);
      if (!codes || !reason) continue;
      const parts = scales.splice(0).map(([, tensor]) => tensor);
      const bytes = sumOf([codes, ...parts], ({ source }) => source.size);
      members.set(codes, { ...plainMember(codes), skip: unread(reason, bytes) });
      for (const part of parts) members.set(part, companion(part, codes.name, "part of an unread weight"));
      owner ??= codes.name;
    }

    for (const [leaf, tensor] of tensors) {
      if (leaf === "scaled_fp8") members.set(tensor, companion(tensor, undefined, "ComfyUI's marker"));
      else if (owner === undefined) continue;
      else if (leaf === "comfy_quant") members.set(tensor, companion(tensor, owner, "ComfyUI's settings"));
      else if (isActivationScale(leaf)) members.set(tensor, companion(tensor, owner, "scale for activations"));
    }
  }
}

export function* quantisedMembers(contents: Contents, context: ReadContext): Generator<Member> {
  const checkpoint = new Checkpoint(contents, context);
  try {
    const sorting = new Sorting(checkpoint);
    for (const layer of checkpoint.layers()) sorting.sort(layer);
    for (const tensor of contents.tensors) {
      const member = sorting.members.get(tensor);
      if (member !== null) yield member ?? plainMember(tensor);
    }
  } finally {
    checkpoint.close();
  }
}
