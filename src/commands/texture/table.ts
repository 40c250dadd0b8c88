/** A table, and where it is sampled. Each point is a row of coordinates. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { readWhole } from "../../measure/operands.js";
import { parseCast } from "../../numerics/casts.js";
import { seededRandom } from "../../numerics/random.js";
import { overflows } from "../../numerics/rounder.js";
import { amaxOf } from "../../numerics/scaling.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, figure, grouped, shapeText } from "../../support/text.js";
import { product } from "../../tensor/shape.js";

/** Enough samples to give an L2 error to about 1%. */
const SEEDED_SAMPLES = 2 ** 15;
const FEWEST_SEEDED_POINTS = 256;

export interface Table {
  values: Float64Array;
  /** Without the channels. */
  shape: number[];
  channels: number;
}

export function tableOf(tensor: HeldTensor, hasChannels: boolean): Table {
  const full = tensor.values.shape;
  const shape = hasChannels ? full.slice(0, -1) : full;
  if (shape.length >= 1 && shape.length <= 3)
    return { values: readWhole(tensor), shape, channels: hasChannels ? full[shape.length] : 1 };
  const hint = full.length === 4 ? "\nIf the last axis holds channels, pass --channels." : "";
  throw new InputError(
    `the table has shape ${shapeText(full)}, and a texture has 1 to 3 axes${hasChannels ? " before its channels" : ""}.${hint}`,
  );
}

/** The first point is on the largest texel, so that the sample cannot miss an overflow. */
export function seededPoints({ values, shape, channels }: Table): Float64Array {
  const random = seededRandom(1);
  const count = Math.max(Math.floor(SEEDED_SAMPLES / channels), FEWEST_SEEDED_POINTS);
  const points = Float64Array.from({ length: count * shape.length }, (_, index) =>
    Math.fround(random() * (shape[index % shape.length] - 1)),
  );
  const amax = amaxOf(values, 0, values.length);
  const texel = Math.floor(values.findIndex((value) => Math.abs(value) === amax) / channels);
  points.set(shape.map((size, axis) => Math.floor(texel / product(shape.slice(axis + 1))) % size));
  return points;
}

export function givenPoints(at: HeldTensor, { shape }: Table): Float64Array {
  const given = at.values.shape;
  const isOneAxis = given.length === 1 && shape.length === 1;
  if (isOneAxis || given.at(-1) === shape.length) return readWhole(at);
  const hint = given.at(-1) === shape.length - 1 ? "\nIf the table's last axis holds channels, pass --channels." : "";
  throw new InputError(
    `--at has shape ${shapeText(given)}, and a table of shape ${shapeText(shape)} needs ${counted(shape.length, "coordinate")} in each row.${hint}`,
  );
}

export function warningsFor({ values, shape, channels }: Table, points: Float64Array): Warning[] {
  const outside = points.filter(
    (coordinate, index) => coordinate < 0 || coordinate > shape[index % shape.length] - 1,
  ).length;
  const amax = amaxOf(values, 0, values.length);
  const warnings: Warning[] = [];
  const warn = (code: string, message: string): number => warnings.push({ file: null, code, message });
  if (overflows(amax, parseCast("fp16")))
    warn("texel-overflow", `the table reaches ${figure(amax)}, which is Inf in an FP16 texture.`);
  if (outside > 0) {
    const fact = `${grouped(outside)} of the coordinates lie outside the table`;
    warn("points-clamped", `${fact}, and are clamped to its edge. Texel i is at i.`);
  }
  if (![1, 2, 4].includes(channels)) {
    const fact = `a texture has 1, 2 or 4 channels, so ${channels} need padding or several textures`;
    warn("channel-count", `${fact}. The bytes shown leave that out.`);
  }
  return warnings;
}
