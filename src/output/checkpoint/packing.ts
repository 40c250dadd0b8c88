/** How a compressed-tensors checkpoint stores a weight under each cast, and which casts and shapes it cannot. */

import { type Cast, castLabel } from "../../numerics/casts.js";
import { BF16, FP8_E4M3, FP16, FP32, isIntegerFormat, type Scaling } from "../../numerics/formats.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";
import { InputError } from "../../support/errors.js";
import { type Dtype, E8M0, FLOAT32, findDtype } from "../../tensor/dtypes.js";

export type ScaledCast = Cast & { scaling: Scaling };

export interface Described {
  dtype: Dtype;
  shape: number[];
}

/** The tensors that stand for one weight, by what follows the layer's name. */
export interface Packing {
  codes: Described & { leaf: "weight" | "weight_packed" };
  scales: Described;
  /** What a scale's bits mean. E8M0 is stored as plain bytes. */
  scaleDtype: Dtype;
}

export function dtypeNamed(name: string): Dtype {
  const dtype = findDtype("name", name);
  if (!dtype) throw new Error(`there is no dtype named ${name}`);
  return dtype;
}

const E4M3 = dtypeNamed("float8_e4m3fn");
const UINT8 = dtypeNamed("uint8");
const INT32 = dtypeNamed("int32");
export const INT64 = dtypeNamed("int64");

const BLOCK_FORMATS = new Map([
  ["nvfp4", "nvfp4-pack-quantized"],
  ["mxfp4", "mxfp4-pack-quantized"],
  ["mxfp6", "mxfp6-pack-quantized"],
  ["mxfp8", "mxfp8-quantized"],
]);

export function isScaled(cast: Cast): cast is ScaledCast {
  return cast.scaling !== null;
}

export function isBlockFormat({ name }: Cast): boolean {
  return BLOCK_FORMATS.has(name);
}

/** The library's name for how the codes are laid out. */
export function formatNameOf({ name, format }: ScaledCast): string | undefined {
  if (isIntegerFormat(format)) return "pack-quantized";
  return name === FP8_E4M3.name ? "float-quantized" : BLOCK_FORMATS.get(name);
}

export function checkCast(cast: Cast): void {
  const isHeld = isScaled(cast) ? formatNameOf(cast) : [FP32, FP16, BF16].some(({ name }) => name === cast.name);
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

function codesOf({ format }: Cast, [rows, columns]: number[]): Packing["codes"] {
  const bits = columns * format.storageBits;
  if (isIntegerFormat(format)) return { leaf: "weight_packed", dtype: INT32, shape: [rows, Math.ceil(bits / 32)] };
  if (format.storageBits < 8) return { leaf: "weight_packed", dtype: UINT8, shape: [rows, bits / 8] };
  return { leaf: "weight", dtype: E4M3, shape: [rows, columns] };
}

function scaleDtypeOf({ scaling }: ScaledCast, weight: Dtype): Dtype {
  if (scaling.rule !== "amax") return E8M0;
  if (scaling.scaleFormat) return E4M3;
  return weight.bytes === 2 ? weight : FLOAT32;
}

export function packingOf(cast: ScaledCast, { dtype, shape }: Described): Packing {
  const { rows, columns } = cast.scaling;
  const scaleDtype = scaleDtypeOf(cast, dtype);
  const grid = isPerTensor(cast) ? [1] : [Math.ceil(shape[0] / rows), Math.max(Math.ceil(shape[1] / columns), 1)];
  return {
    codes: codesOf(cast, shape),
    scales: { dtype: scaleDtype === E8M0 ? UINT8 : scaleDtype, shape: grid },
    scaleDtype,
  };
}

function strategyOf(cast: ScaledCast): Record<string, unknown> {
  const { rows, columns, rule, scaleFormat } = cast.scaling;
  if (isPerTensor(cast)) return { strategy: "tensor" };
  if (isPerRow(cast)) return { strategy: "channel" };
  if (rows > 1) return { strategy: "block", block_structure: [rows, columns] };
  if (scaleFormat) return { strategy: "tensor_group", group_size: columns, scale_dtype: "torch.float8_e4m3fn" };
  return { strategy: "group", group_size: columns, ...(rule !== "amax" && { scale_dtype: "torch.uint8" }) };
}

/** The `weights` of a group in `quantization_config`. */
export function settingsOf(cast: ScaledCast): Record<string, unknown> {
  const { format } = cast;
  const type = isIntegerFormat(format) ? "int" : "float";
  return { num_bits: format.storageBits, type, symmetric: true, dynamic: false, ...strategyOf(cast) };
}
