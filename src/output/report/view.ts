/** What a report says to a person. It is worked out once here, and the terminal, Markdown and the page lay it out. */

import type { Assessed } from "../../report/assemble.js";
import type { TrialAssessment } from "../../report/trial/trial.js";
import { type FormatRow, formatNotes, formatRows, rankedRows } from "./evidence.js";
import { trialAnswer } from "./trial/answer.js";
import { type TrialView, trialContents, trialTitle, trialViewOf } from "./trial/view.js";
import { type Answer, answerOf } from "./wording/answer.js";
import {
  contentsOf,
  notCoveredSentence,
  planSentence,
  rolesSentence,
  skippedSentence,
  titleOf,
} from "./wording/summary.js";

export interface ReportView extends Assessed {
  title: string;
  contents: string;
  answer: Answer;
  /** The table of formats, and what a reader needs to know of it. */
  rows: FormatRow[];
  rowNotes: string[];
  /** The same rows by their error, where that helps to choose. */
  ranking: FormatRow[];
  /** It takes the place of the tables of formats, which only guess at what it measured. */
  trial?: TrialView;
  /** The closing sentences. Each is undefined where there is nothing to say. */
  footer: { plan?: string; notCovered?: string; roles?: string; skipped?: string };
}

function viewOfTrial(assessed: Assessed, trial: TrialAssessment, all: boolean): ReportView {
  return {
    ...assessed,
    title: trialTitle(trial),
    contents: trialContents(trial, assessed),
    answer: trialAnswer(assessed, trial),
    rows: [],
    rowNotes: [],
    ranking: [],
    trial: trialViewOf(assessed, trial, all),
    footer: {},
  };
}

export function viewOf(assessed: Assessed, all = false): ReportView {
  const { report, assessment } = assessed;
  if (assessment.trial) return viewOfTrial(assessed, assessment.trial, all);
  const rows = formatRows(assessed);
  return {
    ...assessed,
    title: titleOf(report),
    contents: contentsOf(report),
    answer: answerOf(assessed),
    rows,
    rowNotes: formatNotes(rows, assessment),
    ranking: rankedRows(rows, assessment),
    footer: {
      plan: planSentence(assessed),
      notCovered: notCoveredSentence(assessed),
      roles: rolesSentence(report),
      skipped: skippedSentence(report),
    },
  };
}
