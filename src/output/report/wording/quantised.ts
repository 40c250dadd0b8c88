/** The answer for a model that has its format already: which that is, and what its weights can be decoded to. */

import { fits } from "../../../measure/stats.js";
import { type Cast, castLabel } from "../../../numerics/casts.js";
import type { Standing } from "../../../report/advice/choice.js";
import { decidingFor, type Situation } from "../../../report/situation.js";
import { listed, printable } from "../../../support/text.js";
import { type Lead, verdictOf } from "./verdict.js";

export function quantisedLead(best: Standing | undefined, situation: Situation): Lead {
  const verdicts = situation.casts.map((cast) => ({
    cast,
    ...verdictOf(cast, decidingFor(cast, situation), situation),
  }));
  const labels = (some: { cast: Cast }[]): string =>
    listed(
      some.map(({ cast }) => castLabel(cast.id)),
      4,
    );
  // A scaled cast moves its range to the values, so only its error says anything.
  const unscaled = verdicts.filter(({ cast }) => !cast.scaling);
  const within = unscaled.filter(({ verdict }) => fits(verdict));
  const outside = unscaled.filter(({ verdict }) => !fits(verdict));
  const ranges: string[] = [];
  if (within.length > 0) ranges.push(`in range for ${labels(within)}`);
  if (outside.length > 0) ranges.push(`out of range for ${labels(outside)}`);

  const sentences = [`Already quantised: stored as ${printable(listed(situation.storedAs, 4))}.`];
  if (ranges.length > 0) sentences.push(`Its decoded weights are ${ranges.join(", but ")}.`);
  if (best && !best.cast.scaling) sentences.push(`Run it in ${castLabel(best.cast.id)}.`);
  const others = verdicts.filter((entry) => !within.includes(entry));
  return {
    tone: verdicts.every(({ verdict }) => fits(verdict)) ? "good" : "warning",
    headline: sentences.join(" "),
    details: others.slice(0, 2).map(({ statement }) => `${statement}.`),
  };
}
