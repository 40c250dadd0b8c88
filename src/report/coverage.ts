/** How much of the input a verdict speaks for. */

import { sumOf } from "../support/collections.js";
import { findDtype } from "../tensor/dtypes.js";
import type { Report, Tensor } from "./schema.js";

export function storedBits({ dtype, count, storedBytes }: Pick<Tensor, "dtype" | "count" | "storedBytes">): number {
  if (storedBytes !== undefined && count > 0) return (8 * storedBytes) / count;
  return 8 * (findDtype("name", dtype)?.bytes ?? 4);
}

export function unreadAmong(skipped: Report["skipped"]): Report["skipped"] {
  return skipped.filter(({ code }) => code === "unread");
}

/** The bytes of everything that stands for floating values, measured or not. */
export function floatingBytes(tensors: readonly Tensor[], skipped: Report["skipped"]): number {
  const measured = sumOf(tensors, (tensor) => (tensor.count * storedBits(tensor)) / 8);
  return measured + sumOf(unreadAmong(skipped), ({ bytes = 0 }) => bytes);
}
