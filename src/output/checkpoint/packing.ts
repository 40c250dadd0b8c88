/** How a compressed-tensors checkpoint stores a weight under each cast, and which casts and shapes it cannot. */

import { type Cast, castLabel, distinctById } from "../../numerics/casts.js";
import { BF16, FP8_E4M3, FP16, FP32, isIntegerFormat, type Scaling } from "../../numerics/formats.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { denseBytes } from "../../tensor/dense.js";
import { type Dtype, E8M0, FLOAT32, findDtype, writtenDtype } from "../../tensor/dtypes.js";
import type { OutputTensor } from "../tensor-files/containers.js";
import type { Placed } from "../tensor-files/layout.js";

export type ScaledCast = Cast & { scaling: Scaling };

/** A tensor of the model, with its cast unless it stays as stored. */
export interface Written extends Placed {
  cast?: Cast;
  /** Linear layers with the same one are one matrix in an engine, so they also share NVFP4's scale for the tensor. */
  fused?: string;
  /** The type that the model runs in, where that is known. */
  modelDtype?: Dtype;
}

export type Packed = Written & { cast: ScaledCast };
export type Stored = Omit<OutputTensor, "chunks">;

const [E4M3, UINT8, INT32, INT64] = ["float8_e4m3fn", "uint8", "int32", "int64"].flatMap(
  (name) => findDtype("name", name) ?? [],
);

const BLOCK_FORMATS = new Map([
  ["nvfp4", "nvfp4-pack-quantized"],
  ["mxfp4", "mxfp4-pack-quantized"],
  ["mxfp6", "mxfp6-pack-quantized"],
  ["mxfp8", "mxfp8-quantized"],
]);

export function isPacked(entry: Written): entry is Packed {
  return Boolean(entry.cast?.scaling);
}

/** The distinct casts that pack. */
export function schemesOf(casts: Iterable<Cast>): Cast[] {
  return distinctById([...casts].filter(({ scaling }) => scaling));
}

export function isBlockFormat({ name }: Cast): boolean {
  return BLOCK_FORMATS.has(name);
}

/** The library's name for how a scaled cast's codes are laid out. */
export function formatNameOf({ name, format }: Cast): string | undefined {
  if (isIntegerFormat(format)) return "pack-quantized";
  return name === FP8_E4M3.name ? "float-quantized" : BLOCK_FORMATS.get(name);
}

export function checkCast(cast: Cast): void {
  const isHeld = cast.scaling ? formatNameOf(cast) : [FP32, FP16, BF16].some(({ name }) => name === cast.name);
  if (isHeld) return;
  const hint = cast.name === FP8_E4M3.name ? " FP8 needs a scale there: use fp8-e4m3:per-row." : "";
  throw new InputError(
    `a compressed-tensors checkpoint cannot hold ${castLabel(cast.id)}.${hint}\n` +
      "It holds nvfp4, mxfp4, mxfp6 and mxfp8; fp8-e4m3, int8 and int4 with a scale; and fp16, bf16 and fp32.",
  );
}

/** The length of the groups that a row must be made of, if it must. Tiles may be short. */
export function groupSizeOf({ scaling }: Cast): number | undefined {
  return scaling?.rows === 1 && scaling.columns !== Infinity ? scaling.columns : undefined;
}

export function holdsShape(cast: Cast, [, columns]: readonly number[]): boolean {
  const size = groupSizeOf(cast);
  return size === undefined || columns % size === 0;
}

function codesOf({ name, source, cast: { format } }: Packed): Stored {
  const [rows, columns] = source.values.shape;
  const bits = columns * format.storageBits;
  if (isIntegerFormat(format)) return { name: `${name}_packed`, dtype: INT32, shape: [rows, Math.ceil(bits / 32)] };
  if (format.storageBits < 8) return { name: `${name}_packed`, dtype: UINT8, shape: [rows, bits / 8] };
  return { name, dtype: E4M3, shape: [rows, columns] };
}

/** A loader rounds a plain scale to the model's type, and the codes must be made from what it then has. */
export function scaleDtypeOf({ cast: { scaling }, source, modelDtype = source.values.dtype }: Packed): Dtype {
  if (scaling.rule !== "amax") return E8M0;
  if (scaling.scaleFormat) return E4M3;
  return modelDtype.bytes === 2 ? modelDtype : FLOAT32;
}

/** E8M0 is stored as plain bytes. */
function scalesOf(entry: Packed): Stored {
  const { scaling } = entry.cast;
  const [rows, columns] = entry.source.values.shape;
  const dtype = scaleDtypeOf(entry);
  const grid = [Math.ceil(rows / scaling.rows), Math.max(Math.ceil(columns / scaling.columns), 1)];
  const shape = isPerTensor(entry.cast) ? [1] : grid;
  return { name: `${entry.name}_scale`, dtype: dtype === E8M0 ? UINT8 : dtype, shape };
}

/** One tensor, in the type that holds its cast's values. */
export function plainlyStored({ name, source: { values }, cast }: Written): Stored {
  return { name, dtype: cast ? writtenDtype(cast) : values.dtype, shape: values.shape };
}

/** The tensors that an entry is written as. A packed one has its codes first, and its scales second. */
export function storedAs(entry: Written): Stored[] {
  if (!isPacked(entry)) return [plainlyStored(entry)];
  const { name, cast } = entry;
  const parts = [codesOf(entry), scalesOf(entry)];
  if (isIntegerFormat(cast.format)) parts.push({ name: `${name}_shape`, dtype: INT64, shape: [2] });
  if (cast.scaling.scaleFormat) parts.push({ name: `${name}_global_scale`, dtype: FLOAT32, shape: [1] });
  return parts;
}

export function bytesTaken(entries: Written[]): number {
  return sumOf(entries.flatMap(storedAs), denseBytes);
}

function strategyOf(cast: ScaledCast): object {
  const { rows, columns, rule, scaleFormat } = cast.scaling;
  if (isPerTensor(cast)) return { strategy: "tensor" };
  if (isPerRow(cast)) return { strategy: "channel" };
  if (rows > 1) return { strategy: "block", block_structure: [rows, columns] };
  if (scaleFormat) return { strategy: "tensor_group", group_size: columns, scale_dtype: "torch.float8_e4m3fn" };
  return { strategy: "group", group_size: columns, ...(rule !== "amax" && { scale_dtype: "torch.uint8" }) };
}

/** The `weights` of a group in `quantization_config`. */
export function settingsOf({ cast }: Packed): object {
  const type = isIntegerFormat(cast.format) ? "int" : "float";
  return { num_bits: cast.format.storageBits, type, symmetric: true, dynamic: false, ...strategyOf(cast) };
}
