/** From measurements to a report. A scan and a merge of saved reports both end here, so they cannot differ. */
import { pool } from "../measure/figures.js";
import type { Job } from "../measure/job.js";
import type { Measured } from "../measure/members.js";
import { summaryOf } from "../numerics/casts.js";
import { packageVersion } from "../package.js";
import { quoted } from "../text.js";
import { advise } from "./advice.js";
import { type GateSettings, runGate } from "./gate.js";
import { assignedRole, guessRole, type Role, type RoleRule } from "./roles.js";
import type { Report, Tensor } from "./schema.js";
import { situationOf } from "./situation.js";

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
  const { file, name, dtype, shape, count, nonzero, zeros, nan, inf, minAbs, maxAbs, rms, histogram, casts } = measured;
  const role = assignedRole(name, rules) ?? measured.role ?? guessRole(measured);
  return { file, name, dtype, shape, role, count, nonzero, zeros, nan, inf, minAbs, maxAbs, rms, histogram, casts };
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

export function assemble(evidence: Evidence, judging: Judging): Report {
  const { casts, scale, skipped, excluded } = evidence;
  const tensors = evidence.tensors.map((measured) => withRole(measured, judging.roles));
  const situation = situationOf(tensors, casts, scale, judging.budget);
  return {
    schemaVersion: 1,
    tool: { name: "precision-scan", version: packageVersion() },
    scale,
    warnings: [...evidence.warnings, ...unmatchedWarnings(tensors, judging)],
    casts: casts.map(summaryOf),
    tensors,
    total: pool(situation.tensors, casts),
    skipped,
    ...(excluded > 0 && { excluded }),
    advice: advise(tensors, situation),
    gate: runGate(tensors, situation, judging.gate),
  };
}
