/** From measurements to a report. A scan and a merge of saved reports both end here, so they cannot differ. */

import { pool } from "../measure/pooling.js";
import type { Job } from "../measure/tally.js";
import { guessRole, type Role } from "../model/roles.js";
import { stepsOfPaths } from "../model/steps.js";
import { summaryOf } from "../numerics/casts.js";
import { isPowerOfTwo } from "../numerics/powers.js";
import type { Warning } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import { quoted } from "../support/text.js";
import { advise } from "./advice.js";
import { type Assessment, assess } from "./assessment.js";
import { type Repeats, runGate } from "./gate/gate.js";
import type { GateSettings } from "./gate/limits.js";
import { assignedRole, type RoleRule, takesLossScale } from "./roles.js";
import type { Report, Tensor } from "./schema.js";
import { byStep, scaleOf } from "./selection.js";
import { type TrialSettings, withSelectedRecipes } from "./trial/selecting.js";
import { trialOf } from "./trial/trial.js";
import { foldedList } from "./wording.js";

export interface Judging {
  roles: RoleRule[];
  budget: number;
  gate: GateSettings;
  trial: TrialSettings;
}

export interface Evidence extends Job, Pick<Report, "skipped" | "warnings" | "recordings" | "runs"> {
  tensors: Unlabelled[];
  excluded: number;
  repeats?: Repeats;
}

/** A report, and the assessment that it was written from. */
export interface Assessed {
  report: Report;
  assessment: Assessment;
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

function unmatchedWarnings(tensors: { name: string }[], { roles, gate }: Judging): Report["warnings"] {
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
  const { steps } = stepsOfPaths(files);
  const withStep = (tensor: Tensor): Tensor =>
    tensor.step === undefined && steps.has(tensor.file) ? { ...tensor, step: steps.get(tensor.file) } : tensor;
  const stepped = steps.size > 0 ? tensors.map(withStep) : tensors;
  return stepped.sort(byStep);
}

function scaleWarnings(assessment: Assessment): Warning[] {
  const { scale, hasGradients, tensors } = assessment;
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
  const scaled = hasGradients ? tensors.filter((tensor) => scaleOf(tensor, assessment) !== 1) : [];
  const others = scaled.filter((tensor) => !takesLossScale(tensor));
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

function behaviourWarnings({ trial, casts }: Assessment): Warning[] {
  if (!trial || casts.every(({ id, name }) => id === name)) return [];
  const message = "--rounding, --ftz and --saturate apply only to the recorded ranges. A replay rounds as a GPU does.";
  return [{ file: null, code: "behaviour-not-replayed", message }];
}

export function assemble(evidence: Evidence, judging: Judging): Assessed {
  const { casts, scale, skipped, excluded, recordings } = evidence;
  const runs = withSelectedRecipes(evidence.runs, judging.trial);
  const tensors = inStepOrder(evidence.tensors.map((measured) => withRole(measured, judging.roles)));
  const assessment = assess(
    { listed: tensors, skipped, recordings, runs, casts, scale, budget: judging.budget },
    judging.gate,
    judging.trial,
  );
  const { gate, warnings: gateWarnings } = runGate(assessment, judging.gate, evidence.repeats);
  const report: Report = {
    schemaVersion: 1,
    tool: { name: "precision-scan", version: packageVersion() },
    scale,
    warnings: [
      ...evidence.warnings,
      ...unmatchedWarnings(assessment.trial ? [...assessment.trial.modules, ...tensors] : tensors, judging),
      ...scaleWarnings(assessment),
      ...behaviourWarnings(assessment),
      ...gateWarnings,
    ],
    casts: casts.map(summaryOf),
    tensors,
    total: pool(assessment.sorted, casts),
    skipped,
    ...(excluded > 0 && { excluded }),
    ...(recordings?.length && { recordings }),
    ...(runs?.length && { runs }),
    ...(assessment.trial && { trial: trialOf(assessment.trial) }),
    advice: advise(assessment),
    gate,
  };
  return { report, assessment };
}
