/** A model's tensors, and those that each becomes in a checkpoint. */

import { layerOf } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { isIntegerFormat } from "../../numerics/formats.js";
import { type Dtype, FLOAT32, writtenDtype } from "../../tensor/dtypes.js";
import type { Placed } from "../tensor-files/layout.js";
import { type Described, INT64, isScaled, type Packing, packingOf, type ScaledCast } from "./packing.js";

/** A tensor of the model, with its cast unless it stays as stored. */
export interface Written extends Placed {
  cast?: Cast;
  /** Layers with the same one are one matrix in an engine. */
  fused?: string;
  /** The type that the model runs in, where that is known. */
  modelDtype?: Dtype;
}

export type PackedEntry = Written & { cast: ScaledCast };

export function isPacked(entry: Written): entry is PackedEntry {
  return entry.cast !== undefined && isScaled(entry.cast);
}

/** A loader rounds a plain scale to the model's type, and the codes must be made from what it then has. */
export function packingOfEntry({ cast, source, modelDtype }: PackedEntry): Packing {
  return packingOf(cast, { dtype: modelDtype ?? source.values.dtype, shape: source.values.shape });
}

/** The tensors that an entry is written as. A packed one has its codes first, and its scales second. */
export function writtenAs(entry: Written): (Described & { name: string })[] {
  const { name, source, cast } = entry;
  const { dtype, shape } = source.values;
  if (!isPacked(entry)) return [{ name, shape, dtype: cast ? writtenDtype(cast) : dtype }];
  const { codes, scales } = packingOfEntry(entry);
  const parts = [
    { name: `${layerOf(entry)}.${codes.leaf}`, dtype: codes.dtype, shape: codes.shape },
    { name: `${name}_scale`, ...scales },
  ];
  if (isIntegerFormat(entry.cast.format)) parts.push({ name: `${name}_shape`, dtype: INT64, shape: [2] });
  if (entry.cast.scaling.scaleFormat) parts.push({ name: `${name}_global_scale`, dtype: FLOAT32, shape: [1] });
  return parts;
}
