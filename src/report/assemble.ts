/** From measurements to a report. A scan and a merge of saved reports both end here, so they cannot differ. */
import { pool } from "../measure/figures.js";
import type { Job } from "../measure/job.js";
import type { Measured } from "../measure/members.js";
import { summaryOf } from "../numerics/casts.js";
import { packageVersion } from "../support/package.js";
import { grouped, listed, quoted } from "../support/text.js";
import { advise } from "./advice/advice.js";
import { type GateSettings, runGate } from "./gate/gate.js";
import { assignedRole, guessRole, type Role, type RoleRule } from "./roles.js";
import type { Report, Tensor } from "./schema.js";
import { type Situation, situationOf } from "./situation.js";

export interface Judging {
  roles: RoleRule[];
  budget: number;
  gate: GateSettings;
}

export interface Evidence extends Job, Pick<Report, "skipped" | "warnings"> {
  tensors: (Measured & { role?: Role })[];
  excluded: number;
}

export function withRole(measured: Evidence["tensors"][number], rules: RoleRule[]): Tensor {
  const { file, name, dtype, shape, role, ...figures } = measured;
  return { file, name, dtype, shape, role: assignedRole(name, rules) ?? role ?? guessRole(measured), ...figures };
}

function unmatchedWarnings(tensors: Tensor[], { roles, gate }: Judging): Report["warnings"] {
  const rules = [
    ...roles.map((rule) => ({ ...rule, kind: "role" })),
    ...gate.overrides.map((rule) => ({ ...rule, kind: "override" })),
  ];
  return rules.flatMap(({ glob, matches, kind }) =>
    glob === undefined || tensors.some(({ name }) => matches(name))
      ? []
      : [{ file: null, code: `${kind}-unmatched`, message: `the ${kind} for ${quoted(glob)} matches no tensor.` }],
  );
}

/** A baseline that covers little of the scan would otherwise pass without a word. */
function baselineWarnings(
  { tensors, casts }: Situation,
  { baseline }: GateSettings,
  gate: Report["gate"],
): Report["warnings"] {
  if (!baseline) return [];
  const uncompared = casts
    .filter(({ id }) => !baseline.report.casts.some((cast) => cast.id === id))
    .map(({ id }) => id);
  const added = gate?.newTensors?.length ?? 0;
  const lacks = [
    uncompared.length > 0 && listed(uncompared),
    2 * added > tensors.length && `${grouped(added)} of the ${grouped(tensors.length)} tensors`,
  ].filter(Boolean);
  const message = `the baseline has no figures for ${lacks.join(", or for ")}, so nothing is compared there.`;
  return lacks.length > 0 ? [{ file: baseline.path, code: "baseline-partial", message }] : [];
}

export function assemble(evidence: Evidence, judging: Judging): Report {
  const { casts, scale, skipped, excluded } = evidence;
  const tensors = evidence.tensors.map((measured) => withRole(measured, judging.roles));
  const situation = situationOf(tensors, casts, scale, judging.budget);
  const gate = runGate(tensors, situation, judging.gate);
  return {
    schemaVersion: 1,
    tool: { name: "precision-scan", version: packageVersion() },
    scale,
    warnings: [
      ...evidence.warnings,
      ...unmatchedWarnings(tensors, judging),
      ...baselineWarnings(situation, judging.gate, gate),
    ],
    casts: casts.map(summaryOf),
    tensors,
    total: pool(situation.tensors, casts),
    skipped,
    ...(excluded > 0 && { excluded }),
    advice: advise(tensors, situation),
    gate,
  };
}
