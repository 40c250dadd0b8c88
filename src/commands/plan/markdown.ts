/** A plan that is short enough for a pull-request comment or a model card. */

import { bullets, plain, table } from "../../output/markdown-text.js";
import { skippedSentence, titleOf, warningText } from "../../output/report/wording/summary.js";
import { percent } from "../../support/text.js";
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

const MOST = { rows: 20, names: 5, warnings: 5 };

function listingBlocks({ title, headings, rows, rest }: Listing): string[] {
  return rows.length > 0 ? [title && `${title}:`, table(headings, rows), bullets([], rest)] : [];
}

export function planMarkdown(plan: Plan): string[] {
  const { headline, details } = answerOfPlan(plan);
  const curve = somePoints(plan).map(({ bits, damage, isChosen }) => [
    `${bitsText(bits)}${isChosen ? " (this plan)" : ""}`,
    percent(damage),
  ]);
  const warnings = plan.warnings.map((warning) => `Warning: ${warningText(warning)}`);
  const blocks = [
    `### precision-scan: a plan for ${plain(titleOf(plan))}`,
    `**${plain(headline)}** ${details.map(plain).join(" ")}`.trim(),
    ...listingBlocks(castsListing(plan)),
    ...listingBlocks(tensorsListing(plan, MOST.rows)),
    table(["Bits", "Damage"], curve),
    bullets(keptSentences(plan, MOST.names)),
    bullets(warnings.slice(0, MOST.warnings), warnings.length),
    [`${factsOfPlan(plan)}.`, skippedSentence(plan) ?? [], CAVEAT].flat().map(plain).join(" "),
  ];
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
