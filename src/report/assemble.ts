/** From measurements to a report. A scan and a merge of saved reports both end here, so they cannot differ. */

import { pool } from "../measure/pooling.js";
import type { Job } from "../measure/tally.js";
import { summaryOf } from "../numerics/casts.js";
import { isPowerOfTwo } from "../numerics/powers.js";
import type { Warning } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import { quoted } from "../support/text.js";
import { advise } from "./advice/advice.js";
import { foldedList } from "./advice/wording.js";
import { hasGate, runGate } from "./gate/gate.js";
import type { GateSettings } from "./gate/limits.js";
import { passingLog2Scale } from "./gate/remedy.js";
import { guessRole } from "./role-names.js";
import { assignedRole, type Role, type RoleRule, takesLossScale } from "./roles.js";
import type { Report, Tensor } from "./schema.js";
import { type Situation, scaleOf, situationOf, withSituation } from "./situation.js";
import { byStep, stepsOfPaths } from "./steps.js";

export interface Judging {
  roles: RoleRule[];
  budget: number;
  gate: GateSettings;
}

export interface Evidence extends Job, Pick<Report, "skipped" | "warnings" | "recordings"> {
  tensors: Unlabelled[];
  excluded: number;
}

type Unlabelled = Omit<Tensor, "role"> & { role?: Role };

function hasRole(tensor: Unlabelled, role: Role): tensor is Tensor {
  return tensor.role === role;
}

export function withRole(tensor: Unlabelled, rules: RoleRule[]): Tensor {
  const role = assignedRole(tensor.name, rules) ?? tensor.role ?? guessRole(tensor);
  if (hasRole(tensor, role)) return tensor;
  const { file, name, dtype, shape, role: _replaced, ...stats } = tensor;
  return { file, name, dtype, shape, role, ...stats };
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

function inStepOrder(tensors: Tensor[]): Tensor[] {
  const files = new Set<string>();
  for (const { file, estimated } of tensors) if (!estimated) files.add(file);
  const steps = stepsOfPaths(files);
  const stepped = tensors.map((tensor) =>
    tensor.step === undefined && steps.has(tensor.file) ? { ...tensor, step: steps.get(tensor.file) } : tensor,
  );
  return stepped.sort(byStep);
}

function scaleWarnings(situation: Situation): Warning[] {
  const { scale, hasGradients, tensors } = situation;
  const warnings: Warning[] = [];
  if (!isPowerOfTwo(scale)) {
    // cmd.exe takes the caret for an escape, and drops it.
    const meant = /^2(\d\d?)$/.exec(String(scale))?.[1];
    const hint = meant
      ? ` If you typed 2^${meant} on Windows, the shell dropped the ^: write ${2 ** Number(meant)}.`
      : "";
    const message = `the scale ${scale} is no power of two, so multiplying by it rounds too.${hint}`;
    warnings.push({ file: null, code: "scale-not-power-of-two", message });
  }
  const scaled = hasGradients ? tensors.filter((tensor) => scaleOf(tensor, situation) !== 1) : [];
  const others = scaled.filter(({ role }) => !takesLossScale(role));
  if (others.length > 0) {
    const message = `the loss scale was applied to ${foldedList(others)}, which are no gradients. Scan those without --scale, or together with the gradients.`;
    warnings.push({ file: null, code: "non-gradients-scaled", message });
  }
  const unknown = scaled.filter(({ role }) => role === "unknown");
  if (unknown.length > 0) {
    const message = `the loss scale was also applied to ${foldedList(unknown)}, of unknown role. Give what is no gradient a role: --role 'NAME=weights'.`;
    warnings.push({ file: null, code: "unknown-role-scaled", message });
  }
  return warnings;
}

export function assemble(evidence: Evidence, judging: Judging): Report {
  const { casts, scale, skipped, excluded, recordings } = evidence;
  const tensors = inStepOrder(evidence.tensors.map((measured) => withRole(measured, judging.roles)));
  const situation = situationOf({ tensors, skipped, recordings, casts, scale, budget: judging.budget });
  const { window } = situation;
  // Advice that the gate would fail is no advice.
  if (window && hasGate(judging.gate))
    window.log2Recommended = passingLog2Scale(situation, judging.gate) ?? window.log2Recommended;
  const { gate, warnings: gateWarnings } = runGate(situation, judging.gate);
  const report: Report = {
    schemaVersion: 1,
    tool: { name: "precision-scan", version: packageVersion() },
    scale,
    warnings: [
      ...evidence.warnings,
      ...unmatchedWarnings(tensors, judging),
      ...scaleWarnings(situation),
      ...gateWarnings,
    ],
    casts: casts.map(summaryOf),
    tensors,
    total: pool(situation.sorted, casts),
    skipped,
    ...(excluded > 0 && { excluded }),
    ...(recordings?.length && { recordings }),
    advice: advise(tensors, situation),
    gate,
  };
  return withSituation(report, situation);
}
