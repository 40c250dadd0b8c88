/** Why a tensor stays as stored, in words. */

import { byFrequency } from "../../support/collections.js";
import { grouped, listed } from "../../support/text.js";
import type { KeptReason } from "./schema.js";

export const KEPT_TEXT: Record<KeptReason, string> = {
  vector: "vectors",
  constant: "constants that must stay wide",
  complex: "complex values",
  excluded: "not selected",
  "no-gradient": "no gradient",
  "zero-gradient": "an all-zero gradient",
  overflow: "every cast overflows",
  embedding: "embeddings",
  tied: "tied weights",
  head: "the head",
  "outside-blocks": "linear layers that are not known to load packed",
  router: "routers",
  "not-linear": "not in a linear layer",
  shape: "a shape that no cast can be stored in",
  fused: "fused with one that stays",
};

/** "vectors (7) and embeddings (1)" */
export function talliedReasons(reasons: Iterable<KeptReason>): string {
  const tallies = byFrequency(reasons).map(([reason, count]) => `${KEPT_TEXT[reason]} (${grouped(count)})`);
  return listed(tallies, tallies.length);
}
