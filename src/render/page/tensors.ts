import type { CastRow, Kind, PackedHistogram, PageData } from "../html/page-data.js";

export interface Tensor {
  /** Its place in the report, which is the order of the layers or of execution. */
  index: number;
  name: string;
  kind: Kind;
  nonzero: number;
  nonFinite: number;
  minAbs: number;
  maxAbs: number;
  rms: number;
  histogram: PackedHistogram;
  casts: CastRow[];
}

export function unpackTensors({ tensors, kinds }: PageData): Tensor[] {
  return tensors.map(([name, kind, nonzero, nonFinite, minAbs, maxAbs, rms, histogram, casts], index) => {
    return { index, name, kind: kinds[kind], nonzero, nonFinite, minAbs, maxAbs, rms, histogram, casts };
  });
}

/** A name by itself does not tell one step's tensor from another's. */
export function nameAndStep({ name, kind }: Tensor): string {
  return kind.step === undefined ? name : `${name} at step ${kind.step}`;
}
