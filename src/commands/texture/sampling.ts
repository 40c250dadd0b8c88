/** Samples a table four ways, beside exact interpolation of its stored values. */

import { Deviation, type OutputError } from "../../measure/deviation.js";
import type { Cast } from "../../numerics/casts.js";
import { round } from "../../numerics/rounder.js";
import type { Table } from "./table.js";
import { cellAt, cornerWeights, filterInHardware, interpolate } from "./texture-unit.js";

export interface ChannelError {
  index: number;
  l2: number;
}

export interface FilterStats {
  overflow: number;
  underflow: number;
  error: OutputError | null;
  /** The pooled error is that of the largest channels, and hides a small one's. Null for one channel, and after an overflow. */
  worstChannel: ChannelError | null;
}

/** The error of one way of filtering: pooled, and for each channel. */
class FilterErrors {
  private readonly pooled = new Deviation();
  private readonly errorNorms: Float64Array;
  private readonly exactNorms: Float64Array;

  constructor(private readonly channels: number) {
    this.errorNorms = new Float64Array(channels);
    this.exactNorms = new Float64Array(channels);
  }

  add(channel: number, result: number, exact: number): void {
    this.pooled.add(result, exact);
    this.errorNorms[channel] = Math.hypot(this.errorNorms[channel], result - exact);
    this.exactNorms[channel] = Math.hypot(this.exactNorms[channel], exact);
  }

  /** As in the pooled error, any error counts as 1 where the exact samples are all zero. */
  l2Of(channel: number): number {
    const error = this.errorNorms[channel];
    return this.exactNorms[channel] === 0 ? Math.sign(error) : error / this.exactNorms[channel];
  }

  stats(): FilterStats {
    const { overflow, underflow } = this.pooled;
    const error = this.pooled.summary();
    return { overflow, underflow, error, worstChannel: error && this.channels > 1 ? this.worstChannel() : null };
  }

  private worstChannel(): ChannelError {
    let index = 0;
    for (let channel = 1; channel < this.channels; channel++)
      if (this.l2Of(channel) > this.l2Of(index)) index = channel;
    return { index, l2: this.l2Of(index) };
  }
}

interface Filtered {
  hardware: FilterErrors;
  software: FilterErrors;
  /** What the texture unit returns: one row of channels for each point. */
  samples: Float32Array;
}

/** `points` has one row of coordinates for each point. */
export function filterTable(table: Table, points: Float64Array, cast: Cast, onPoint: () => void): Filtered {
  const { values, shape, channels } = table;
  const hardware = new FilterErrors(channels);
  const software = new FilterErrors(channels);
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
      hardware.add(channel, sample, exact);
      software.add(channel, interpolate(texels, fractions, Math.fround), exact);
    }
    onPoint();
  }
  return { hardware, software, samples };
}
