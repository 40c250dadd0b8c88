/** What the report of a scan says to a person. */

import type { Assessed } from "../../report/assemble.js";
import type { Style } from "../terminal/layout.js";
import type { Listing, View } from "../view.js";
import { forwardLines, histogramLines } from "./drawings.js";
import { type FormatRow, formatRows } from "./evidence.js";
import { everyTensor, formatsListing, rankingListing, stepsListing, worstTensors } from "./listings.js";
import { answerOf } from "./wording/answer.js";
import { reportGate } from "./wording/gate-text.js";
import {
  contentsOf,
  notCoveredSentence,
  planSentence,
  rolesSentence,
  skippedSentence,
  skippedTexts,
  titleOf,
} from "./wording/summary.js";

function furtherEvidence(assessed: Assessed, rows: FormatRow[], most: number, style?: Style): (Listing | string[])[] {
  const { report, assessment } = assessed;
  const all = most === Infinity;
  const ofTensors = all
    ? report.casts.map(({ id }) => everyTensor(assessment, id))
    : rows.filter(({ misfits }) => misfits.length > 0).map((row) => worstTensors(report, row, most));
  return [
    rankingListing(assessed, rows),
    style ? histogramLines(assessed, style) : [],
    stepsListing(report, all, style),
    style ? forwardLines(assessment, style) : [],
    ...ofTensors,
  ];
}

export function scanView(assessed: Assessed, most: number, rows: FormatRow[] = formatRows(assessed)): View {
  const { report } = assessed;
  return {
    title: titleOf(report),
    facts: contentsOf(report),
    ...answerOf(assessed),
    gate: reportGate(assessed, most),
    listings: [formatsListing(assessed, rows)],
    further: (style) => furtherEvidence(assessed, rows, most, style),
    notes: [
      planSentence(assessed),
      notCoveredSentence(assessed),
      rolesSentence(report),
      skippedSentence(report),
      ...(most === Infinity ? skippedTexts(report.skipped) : []),
    ],
  };
}
