/**
 * What a user should know besides the choice. To add a finding, add one entry to the table of its severity: its code,
 * and a function that words it as fact, consequence and suggestion. docs/advice.md lists the codes.
 */

import type { Assessment } from "../assessment.js";
import type { Finding } from "../schema.js";
import type { Rule } from "../wording.js";
import { ERRORS } from "./errors.js";
import { GAPS } from "./gaps.js";
import { NOTES } from "./notes.js";
import { RUN_WARNINGS } from "./runs.js";
import { WARNINGS } from "./warnings.js";

const TABLES: [Finding["severity"], Record<string, Rule>][] = [
  ["error", ERRORS],
  ["warning", RUN_WARNINGS],
  ["warning", WARNINGS],
  ["info", NOTES],
  ["info", GAPS],
];

export type FindingCode = keyof (typeof ERRORS & typeof RUN_WARNINGS & typeof WARNINGS & typeof NOTES & typeof GAPS);
export const FINDING_CODES = TABLES.flatMap(([, rules]) => Object.keys(rules));

/** The others guess from ranges at what a trial has measured. */
const BESIDE_A_TRIAL: string[] = [
  "non-finite-input",
  "loss-scale-unknown",
  "all-zero-gradient",
  "scaler-skipped-step",
] satisfies FindingCode[];

export function findingsOf(assessment: Assessment): Finding[] {
  return TABLES.flatMap(([severity, rules]) =>
    Object.entries(rules).flatMap(([code, rule]) => {
      if (assessment.trial && !BESIDE_A_TRIAL.includes(code)) return [];
      const message = rule(assessment);
      return message ? { code, severity, message } : [];
    }),
  );
}
