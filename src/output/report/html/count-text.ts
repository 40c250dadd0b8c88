import { briefCount, countAndShare, percent } from "../../../support/text.js";

/** Counts in the millions get fewer digits, so that a table fits the page. */
export function countText(count: number, whole: number): string {
  return count < 1e6 ? countAndShare(count, whole) : `${briefCount(count)} (${percent(count / whole)})`;
}
