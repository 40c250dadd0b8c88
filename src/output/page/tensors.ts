import {
  type CastRow,
  type Kind,
  type PackedHistogram,
  type PageData,
  type Result,
  type TensorRow,
  unpackResult,
} from "../report/html/page-data.js";
import { embedded } from "./dom.js";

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
  nonFiniteText?: string;
  /** In the view that is shown. */
  result: Result;
}

function resultsIn(view: number): Result[] {
  return embedded<CastRow[]>(`view-${view}`).map(unpackResult);
}

export function unpackTensors({ kinds }: PageData, view: number): Tensor[] {
  const results = resultsIn(view);
  return embedded<TensorRow[]>("tensor-rows").map((row, index) => {
    const [name, place, nonzero, nonFinite, minAbs, maxAbs, rms, nonFiniteText] = row;
    const kind = kinds[place];
    return { index, name, kind, nonzero, nonFinite, minAbs, maxAbs, rms, nonFiniteText, result: results[index] };
  });
}

export function switchView(tensors: Tensor[], view: number): void {
  const results = resultsIn(view);
  for (const tensor of tensors) tensor.result = results[tensor.index];
}

export const FAILS = "fails the gate";
export const NOISE = "may be noise";

export function failsGate({ kind }: Tensor): boolean {
  return kind.failsIn.length > 0;
}

export function isJudged({ kind, result }: Tensor, { statuses }: PageData): boolean {
  return !kind.leftOut && !statuses[result.status].excuse;
}

/** A name by itself does not tell one step's tensor from another's. */
export function nameAndStep({ name, kind }: Tensor): string {
  return kind.step === undefined ? name : `${name} at step ${kind.step}`;
}

let histograms: PackedHistogram[] | undefined;

/** They are parsed only when the first is wanted. */
export function histogramOf({ index }: Tensor): PackedHistogram {
  histograms ??= embedded<PackedHistogram[]>("histograms");
  return histograms[index];
}
