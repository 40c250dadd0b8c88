/** A comparison that is short enough for a pull-request comment. */

import { bullets, plain, table } from "../../output/markdown-text.js";
import { warningText } from "../../output/report/wording/summary.js";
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

const MOST_LISTED = 10;

export function comparisonMarkdown(comparison: Comparison): string[] {
  const { headline, details } = answerOfComparison(comparison);
  const { title, rows } = tableOf(comparison, MOST_LISTED);
  const gate = gateOfComparison(comparison);
  const warnings = comparison.warnings.map((warning) => `Warning: ${warningText(warning)}`);
  const blocks = [
    `### precision-scan: ${plain(titleOfComparison(comparison))}`,
    `**${plain(headline)}** ${details.map(plain).join(" ")}`.trim(),
  ];
  if (gate) blocks.push(`**${gate.sentence}**`, bullets(gate.violations.slice(0, MOST_LISTED), gate.violations.length));
  if (rows.length > 0) blocks.push(title && `${title}:`, table(HEADINGS, rows));
  blocks.push(bullets(warnings.slice(0, MOST_LISTED), warnings.length));
  blocks.push(plain(`${factsOf(comparison)}. ${notesOf(comparison)}`.trim()));
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
