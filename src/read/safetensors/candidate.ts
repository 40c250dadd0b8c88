/** What each library's scheme is given to make a weight of. */

import type { Part } from "../../tensor/packed/parts.js";
import { denseOf, type StoredTensor } from "./header.js";
import type { Layer } from "./layers.js";

export const COMPRESSED_TENSORS = "compressed-tensors";

/** The tensors stand for a weight, but not in a way that we know. The message says how, to follow "with". */
export class Undecodable extends Error {}

/** A weight's codes, with what may say how to decode them. */
export interface Candidate {
  layer: Layer;
  leaf: string;
  codes: StoredTensor;
  /** The model's `quantization_config`, and the file's own metadata. */
  config: Record<string, unknown>;
  metadata: Record<string, unknown>;
}

export function partOf(tensor: StoredTensor): Part {
  const values = denseOf(tensor);
  if (!values) throw new Undecodable(`the unknown dtype ${tensor.dtype}`);
  return { name: tensor.name, values };
}
