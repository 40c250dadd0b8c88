/** The `plan` command in the terminal. */

import { skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { headline, type Style, sections, table, titled, wrapped } from "../../output/terminal/layout.js";
import { grouped, percent } from "../../support/text.js";
import type { Plan } from "./schema.js";
import {
  answerOfPlan,
  bitsText,
  CAVEAT,
  castsListing,
  factsOfPlan,
  keptSentences,
  type Listing,
  somePoints,
  tensorsListing,
} from "./wording.js";

const MOST_LISTED = 10;
const MOST_NAMED = 3;
/** What the figures before a bar and the mark after it take. */
const BESIDE_BAR = 32;
const LONGEST_BAR = 40;

function listingLines({ title, headings, rows, rest }: Listing, style: Style): string[] {
  if (rows.length === 0) return [];
  const more = rest > 0 ? wrapped(`and ${grouped(rest)} more (--all lists every tensor)`, style.width) : [];
  return (title ? wrapped(title, style.width) : []).concat(table(headings, rows, style), more);
}

function curveLines(plan: Plan, style: Style): string[] {
  const points = somePoints(plan);
  if (points.length < 2) return [];
  const room = Math.min(style.width - BESIDE_BAR, LONGEST_BAR);
  const rows = points.map(({ bits, damage, isChosen }) => [
    bitsText(bits),
    percent(damage),
    `${"█".repeat(Math.round(damage * room))}${isChosen ? " this plan" : ""}`,
  ]);
  return table(["Bits", "Damage", ""], rows, style);
}

export function renderPlan(plan: Plan, style: Style): Iterable<string> {
  const answer = answerOfPlan(plan);
  const notes = [...keptSentences(plan, style.all ? Infinity : MOST_NAMED), skippedSentence(plan) ?? [], CAVEAT].flat();
  return sections(
    titled(titleOf(plan), factsOfPlan(plan), style),
    [
      ...headline(answer.headline, answer.tone, style),
      ...(answer.details.length > 0 ? wrapped(answer.details.join(" "), style.width) : []),
    ],
    listingLines(castsListing(plan), style),
    listingLines(tensorsListing(plan, style.all ? Infinity : MOST_LISTED), style),
    curveLines(plan, style),
    notes.flatMap((note) => wrapped(note, style.width)).map(style.paint.dim),
  );
}
