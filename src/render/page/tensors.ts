import type { CastRow, PackedHistogram, PageData } from "../html/page-data.js";

export interface Tensor {
  /** Its place in the report, which is layer order. */
  index: number;
  name: string;
  about: string;
  count: number;
  nonzero: number;
  nonFinite: number;
  minAbs: number;
  maxAbs: number;
  rms: number;
  histogram: PackedHistogram;
  casts: CastRow[];
}

export function unpackTensors({ tensors, abouts }: PageData): Tensor[] {
  return tensors.map(([name, about, count, nonzero, nonFinite, minAbs, maxAbs, rms, histogram, casts], index) => {
    return { index, name, about: abouts[about], count, nonzero, nonFinite, minAbs, maxAbs, rms, histogram, casts };
  });
}
