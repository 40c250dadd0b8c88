/** The report's tensors, in the format that is shown. */
import type { Kind, PackedHistogram, PageData, PageTensor, Result, Status } from "../report/html/page-data.js";
import { find } from "./dom.js";

export interface Tensor extends PageTensor {
  /** Its place in the report, which is the order of the layers or of execution. */
  index: number;
  kind: Kind;
}

export const FAILS = "fails the gate";
export const NOISE = "may be noise";

function embedded<T>(id: string): T {
  return JSON.parse(find(`#${id}`).textContent ?? "");
}

/** The first row has the keys, and each of the others one record's values. */
function unpacked<T>(id: string): T[] {
  const [keys, ...rows] = embedded<[(keyof T)[], ...T[keyof T][][]]>(id);
  return rows.map((values) => {
    const record = {} as T;
    for (let at = 0; at < keys.length; at++) record[keys[at]] = values[at];
    return record;
  });
}

export const data = embedded<PageData>("data");
export const tensors: Tensor[] = unpacked<PageTensor>("tensor-rows").map((tensor, index) =>
  Object.assign(tensor, { index, kind: data.kinds[tensor.kindIndex] }),
);
/** An index into the formats. */
export let format = -1;
let results: Result[] = [];
let histograms: PackedHistogram[] | undefined;

export function showFormat(index: number): void {
  if (index !== format) results = unpacked(`results-${index}`);
  format = index;
}

export function resultOf({ index }: Tensor): Result {
  return results[index];
}

export function statusOf(tensor: Tensor): Status {
  return data.statuses[resultOf(tensor).statusIndex];
}

export function histogramOf({ index }: Tensor): PackedHistogram {
  histograms ??= embedded<PackedHistogram[]>("histograms");
  return histograms[index];
}

/** In any format. */
export function failsGate({ formats }: Kind): boolean {
  return formats.some(({ fails }) => fails);
}

export function isJudged(tensor: Tensor): boolean {
  return !tensor.kind.leftOut && !statusOf(tensor).excuse;
}

/** A name by itself does not tell one step's tensor from another's. */
export function nameAndStep({ name, kind }: Tensor): string {
  return kind.step === undefined ? name : `${name} at step ${kind.step}`;
}
