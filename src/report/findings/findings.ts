/**
 * What a user should know besides the choice. To add a finding, add one entry to the table of its severity: its code,
 * and a function that words it as fact, consequence and suggestion. docs/advice.md lists the codes.
 */

import type { Assessment } from "../assessment.js";
import type { Finding } from "../schema.js";
import type { Rule } from "../wording.js";
import { ERRORS } from "./errors.js";
import { GAPS, NOTES } from "./notes.js";
import { WARNINGS } from "./warnings.js";

const TABLES = { error: ERRORS, warning: WARNINGS, info: { ...NOTES, ...GAPS } };
const RULES = Object.entries(TABLES).flatMap(([severity, rules]) =>
  Object.entries<Rule>(rules).map(([code, rule]) => ({ code, severity: severity as Finding["severity"], rule })),
);

export type FindingCode = keyof (typeof ERRORS & typeof WARNINGS & typeof NOTES & typeof GAPS);
export const FINDING_CODES = RULES.map(({ code }) => code);

/** The others guess from ranges at what a trial has measured. */
const BESIDE_A_TRIAL: string[] = [
  "non-finite-input",
  "loss-scale-unknown",
  "all-zero-gradient",
  "scaler-skipped-step",
] satisfies FindingCode[];

export function findingsOf(assessment: Assessment): Finding[] {
  const rules = RULES.filter(({ code }) => !assessment.trial || BESIDE_A_TRIAL.includes(code));
  return rules.flatMap(({ code, severity, rule }) => {
    const message = rule(assessment);
    return message ? { code, severity, message } : [];
  });
}
