/** The `compare` command in the terminal. */

import {
  fitsWhole,
  headline,
  INDENT,
  type Style,
  sections,
  table,
  titled,
  wrapped,
} from "../../output/terminal/layout.js";
import { grouped } from "../../support/text.js";
import type { Comparison } from "./result.js";
import {
  answerOfComparison,
  factsOf,
  gateOfComparison,
  HEADINGS,
  notesOf,
  tableOf,
  titleOfComparison,
} from "./wording.js";

const MOST_LISTED = 8;

export function comparisonGateLines(comparison: Comparison, style: Style): string[] {
  const gate = gateOfComparison(comparison);
  if (!gate) return [];
  const { sentence, violations } = gate;
  const shown = style.all ? violations : violations.slice(0, MOST_LISTED);
  const rest = violations.length - shown.length;
  return [
    ...headline(sentence, violations.length > 0 ? "bad" : "good", style),
    ...shown.flatMap((text) => wrapped(text, style.width, `${INDENT}- `)),
    ...(rest > 0 ? wrapped(`and ${grouped(rest)} more (--all lists them)`, style.width) : []),
  ];
}

/** A scheme's name is long. Where it is the same in every row, it gives way to the tensors' own. */
function tensorTable(rows: string[][], style: Style): string[] {
  const isAlike = rows.every(([, storage]) => storage === rows[0][1]);
  if (!isAlike || fitsWhole([HEADINGS, ...rows], style)) return table(HEADINGS, rows, style);
  const [headings, ...body] = [HEADINGS, ...rows].map((row) => row.toSpliced(1, 1));
  return table(headings, body, style);
}

export function renderComparison(comparison: Comparison, style: Style): Iterable<string> {
  const answer = answerOfComparison(comparison);
  const { title, rows } = tableOf(comparison, style.all ? Infinity : MOST_LISTED);
  const caption = title ? wrapped(`${title} (--all lists every tensor)`, style.width) : [];
  const notes = notesOf(comparison);
  return sections(
    titled(titleOfComparison(comparison), factsOf(comparison), style),
    [...headline(answer.headline, answer.tone, style), ...answer.details.flatMap((text) => wrapped(text, style.width))],
    comparisonGateLines(comparison, style),
    rows.length > 0 ? caption.concat(tensorTable(rows, style)) : [],
    notes ? wrapped(notes, style.width).map(style.paint.dim) : [],
  );
}
