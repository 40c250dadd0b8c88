/** Why an entry is not measured. */

/**
 * - `unread`: it stands for floating values, and we cannot decode it. Only this one fails a gate.
 * - `not-floating`: plain integers, booleans, text and the like, or no data at all.
 * - `bookkeeping`: what a trainer keeps about the run, and not about the model.
 * - `quantisation`: a scale or a setting that belongs to a quantised weight.
 * - `alias`: another name for what is measured.
 * - `copy`: the same model in another framework's file.
 * - `other-file`: a file that holds no tensors.
 */
type SkipCode = "unread" | "not-floating" | "bookkeeping" | "quantisation" | "alias" | "copy" | "other-file";

export interface Skip {
  code: SkipCode;
  reason: string;
  /** What unread data takes in its file, where that is known. */
  bytes?: number;
  /** The scale that a GradScaler's state records. */
  lossScale?: number;
}

export function skip(code: Exclude<SkipCode, "unread">, reason: string): Skip {
  return { code, reason };
}

export function unread(reason: string, bytes?: number): Skip {
  return { code: "unread", reason, ...(bytes !== undefined && { bytes }) };
}
