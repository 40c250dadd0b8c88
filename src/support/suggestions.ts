/** What a mistyped word was probably meant to be. */

import { distance } from "fastest-levenshtein";
import { greatest } from "./collections.js";
import { printable } from "./text.js";

/** The known word that `typed` is probably a slip for. */
export function nearest(typed: string, known: readonly string[]): string | undefined {
  const most = Math.max(2, Math.floor(typed.length / 3));
  const distanceTo = (word: string): number => distance(typed.toLowerCase(), word.toLowerCase());
  const near = known.filter(
    (word) => Math.abs(word.length - typed.length) <= most && distanceTo(word) <= Math.min(most, word.length - 1),
  );
  return greatest(near, (word) => -distanceTo(word));
}

export function didYouMean(typed: string, known: readonly string[]): string {
  const word = nearest(typed, known);
  return word === undefined ? "" : ` Did you mean ${printable(word)}?`;
}
