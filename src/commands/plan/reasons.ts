/** Why a tensor stays as stored: the codes that a plan has, and their words. */

import { byFrequency } from "../../support/collections.js";
import { grouped, listed } from "../../support/text.js";

export const KEPT_TEXT = {
  vector: "vectors",
  constant: "constants that must stay wide",
  excluded: "not selected",
  "no-gradient": "no gradient",
  overflow: "every cast overflows",
  embedding: "embeddings",
  tied: "tied weights",
  router: "routers",
  "not-linear": "not in a linear layer",
  "zero-gradient": "an all-zero gradient",
  shape: "a shape that no cast can be stored in",
  fused: "fused with one that stays",
  complex: "complex values",
  head: "the head",
  "outside-blocks": "linear layers that are not known to load packed",
  "not-called": "not in what the program calls",
};

export type KeptReason = keyof typeof KEPT_TEXT;

/** "vectors (7) and embeddings (1)" */
export function talliedReasons(reasons: Iterable<KeptReason>): string {
  const tallies = byFrequency(reasons).map(([reason, count]) => `${KEPT_TEXT[reason]} (${grouped(count)})`);
  return listed(tallies, tallies.length);
}
