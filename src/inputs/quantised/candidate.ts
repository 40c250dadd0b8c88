/** What each library's scheme is given to make a weight of. */

import type { Part } from "../../tensor/packed/parts.js";
import type { Layer } from "./layers.js";

/** The tensors stand for a weight, but not in a way that we know. The message is the reason that a report gives. */
export class Undecodable extends Error {}

export function quantisedWith(what: string): Undecodable {
  return new Undecodable(`quantised with ${what}`);
}

/** The codes at `leaf`, with what may say how to decode them. */
export interface Candidate {
  layer: Layer;
  leaf: string;
  /** The model's `quantization_config`, and the file's own metadata. */
  config: Record<string, unknown>;
  metadata: Record<string, unknown>;
}

/** The decoders take a part's bytes as they lie. */
export function partAt({ layer }: Candidate, leaf: string): Part {
  const entry = layer.opened.get(leaf);
  if (!entry) throw quantisedWith(`no ${leaf}`);
  const { name, values, skip } = entry;
  if (!values) throw quantisedWith(`the ${skip?.reason}`);
  if (values.encoding || values.strides || values.bigEndian || values.negated)
    throw new Undecodable("quantised, and stored in shards or as views");
  return { name, values };
}

export function optionalPartAt(candidate: Candidate, leaf: string): Part | undefined {
  return candidate.layer.opened.has(leaf) ? partAt(candidate, leaf) : undefined;
}
