/** How much of the input a verdict speaks for. */

import { onlyPrunes } from "../model/quantised.js";
import type { Cast } from "../numerics/casts.js";
import { bitsOf } from "../numerics/scaling.js";
import { sumOf } from "../support/collections.js";
import { findDtype, isSixteenBit, numbersPerElement } from "../tensor/dtypes.js";
import type { Run } from "./recording/schema.js";
import { isGradient } from "./roles.js";
import type { Report, Tensor } from "./schema.js";

export function storedBits({ dtype, count, storedBytes }: Pick<Tensor, "dtype" | "count" | "storedBytes">): number {
  if (storedBytes !== undefined && count > 0) return (8 * storedBytes) / count;
  return 8 * (findDtype("name", dtype)?.bytes ?? 4);
}

/** A cast's own `bitsPerValue` is that of endless rows. Short rows, and groups that are cut short, take more. */
export function bitsPerValueIn(cast: Cast, tensors: readonly Tensor[]): number {
  if (!cast.scaling) return cast.bitsPerValue;
  let bits = 0;
  let count = 0;
  for (const { shape, dtype } of tensors) {
    const type = findDtype("name", dtype);
    const parts = type ? numbersPerElement(type) : 1;
    bits += bitsOf(cast, shape, parts);
    count += shape.reduce((length, size) => length * size, parts);
  }
  return count > 0 ? bits / count : cast.bitsPerValue;
}

/** The scheme that a tensor was decoded from, or the float type of 8 bits or fewer that its weights are stored in. */
export function quantisedTypeOf({ quantised, dtype, role }: Tensor): string | undefined {
  if (quantised) return onlyPrunes(quantised) ? undefined : quantised;
  const { bytes, format } = findDtype("name", dtype) ?? {};
  return role === "weights" && bytes === 1 && format ? dtype : undefined;
}

/** Such a run does not show which results its code would keep wide. */
export function isRecordedInFp32({ recordings = [] }: Pick<Report, "recordings">): boolean {
  return recordings.some(({ products }) => !isSixteenBit(products));
}

/** Whether a recording lacks steps or ranks of its run. */
export function isIncomplete({ partial, missingRanks }: Run): boolean {
  return partial.length > 0 || missingRanks.length > 0;
}

/** The runs whose loss scaler skipped every recorded step, so that no gradient of theirs is judged. */
export function whollySkippedRuns({ runs = [], listed }: { runs?: Run[]; listed: readonly Tensor[] }): Run[] {
  return runs.filter(({ ranks }) => {
    const files = new Set(ranks.map(({ file }) => file));
    const gradients = listed.filter((tensor) => isGradient(tensor) && files.has(tensor.file));
    return gradients.length > 0 && gradients.every(({ stepSkipped }) => stepSkipped);
  });
}

export function unreadAmong(skipped: Report["skipped"]): Report["skipped"] {
  return skipped.filter(({ code }) => code === "unread");
}

/** The bytes of everything that stands for floating values, measured or not. */
export function floatingBytes(tensors: readonly Tensor[], skipped: Report["skipped"]): number {
  const measured = sumOf(tensors, (tensor) => (tensor.count * storedBits(tensor)) / 8);
  return measured + sumOf(unreadAmong(skipped), ({ bytes = 0 }) => bytes);
}

/** Of the bytes that stand for floating values, as far as their size is known. */
export function unreadShare(tensors: readonly Tensor[], skipped: Report["skipped"]): number {
  const bytes = sumOf(unreadAmong(skipped), ({ bytes = 0 }) => bytes);
  return bytes === 0 ? 0 : bytes / floatingBytes(tensors, skipped);
}
