/** Samples a table four ways, beside exact interpolation of its stored values. */

import { parseCast } from "../numerics/casts.js";
import { round } from "../numerics/rounder.js";
import { Deviation, type OutputError } from "./deviation.js";
import { cellAt, cornerWeights, filterInHardware, interpolate } from "./texture-unit.js";

export const TEXEL_FORMATS = ["fp32", "fp16"] as const;
export type TexelFormat = (typeof TEXEL_FORMATS)[number];

export interface Table {
  values: Float64Array;
  /** Without the channels. */
  shape: number[];
  channels: number;
}

export interface FilterFigures {
  overflow: number;
  underflow: number;
  error: OutputError | null;
}

export interface Filtered {
  hardware: FilterFigures;
  software: FilterFigures;
  /** What the texture unit returns: one row of channels for each point. */
  samples: Float32Array;
}

/** `points` has one row of coordinates for each point. */
export function filterTable(
  { values, shape, channels }: Table,
  points: Float64Array,
  format: TexelFormat,
  onPoint: () => void,
): Filtered {
  const cast = parseCast(format);
  const hardware = new Deviation();
  const software = new Deviation();
  const samples = new Float32Array((points.length / shape.length) * channels);
  for (let point = 0; point * shape.length < points.length; point++) {
    const { corners, fractions } = cellAt(points.subarray(point * shape.length, (point + 1) * shape.length), shape);
    const weights = cornerWeights(fractions);
    for (let channel = 0; channel < channels; channel++) {
      const stored = corners.map((corner) => values[corner * channels + channel]);
      const texels = stored.map((value) => round(value, cast));
      const exact = interpolate(stored, fractions, Number);
      const sample = filterInHardware(texels, weights, cast);
      samples[point * channels + channel] = sample;
      hardware.add(sample, exact);
      software.add(interpolate(texels, fractions, Math.fround), exact);
    }
    onPoint();
  }
  const figuresOf = (deviation: Deviation): FilterFigures => ({
    overflow: deviation.overflow,
    underflow: deviation.underflow,
    error: deviation.summary(),
  });
  return { hardware: figuresOf(hardware), software: figuresOf(software), samples };
}
