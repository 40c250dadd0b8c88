/** From measurements to a report. A scan and a merge of saved reports both end here, so they cannot differ. */

import type { Job } from "../measure/tally.js";
import { stepsOfPaths } from "../model/steps.js";
import { summaryOf } from "../numerics/casts.js";
import { isPowerOfTwo } from "../numerics/powers.js";
import type { Warning } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import { quoted } from "../support/text.js";
import { advise } from "./advice.js";
import { type Assessment, assess } from "./assessment.js";
import type { Repeats } from "./gate/gate.js";
import { type GateSettings, hasGate } from "./gate/limits.js";
import { type RoleRule, takesLossScale } from "./roles.js";
import type { Gate, Report, Tensor } from "./schema.js";
import { byStep, scaleOf } from "./selection.js";
import { callsOf, refuseTrialSettings, type TrialSettings } from "./trial/settings.js";
import { foldedList, type Warn } from "./wording.js";

export interface Judging {
  roles: RoleRule[];
  budget: number;
  gate: GateSettings;
  trial: TrialSettings;
}

export interface Evidence extends Job, Pick<Report, "tensors" | "skipped" | "warnings" | "recordings" | "runs"> {
  excluded: number;
  repeats?: Repeats;
}

/** A report, and the assessment that it was written from. */
export interface Assessed {
  report: Report;
  assessment: Assessment;
}

function inStepOrder(tensors: Tensor[]): Tensor[] {
  const files = new Set<string>();
  for (const { file, estimated } of tensors) if (!estimated) files.add(file);
  const { steps } = stepsOfPaths(files);
  const withStep = (tensor: Tensor): Tensor =>
    tensor.step === undefined && steps.has(tensor.file) ? { ...tensor, step: steps.get(tensor.file) } : tensor;
  return (steps.size > 0 ? tensors.map(withStep) : tensors).sort(byStep);
}

function warnOfUnmatched({ listed, runs }: Assessment, { roles, gate }: Judging, warn: Warn): void {
  for (const [kind, rules] of Object.entries({ role: roles, override: gate.overrides })) {
    for (const { glob, matches } of rules) {
      const isUsed = listed.some(({ name }) => matches(name)) || callsOf(runs).some(({ module }) => matches(module));
      if (glob !== undefined && !isUsed)
        warn(`${kind}-unmatched`, `the ${kind} for ${quoted(glob)} matches no tensor.`);
    }
  }
}

function warnOfScale(assessment: Assessment, warn: Warn): void {
  const { scale, hasGradients, tensors } = assessment;
  if (!isPowerOfTwo(scale)) {
    // cmd.exe takes the caret for an escape, and drops it.
    const meant = /^2(\d\d?)$/.exec(String(scale))?.[1];
    const hint = meant && ` If you typed 2^${meant} on Windows, the shell dropped the ^: write ${2 ** Number(meant)}.`;
    const message = `the scale ${scale} is no power of two, so multiplying by it rounds too.${hint ?? ""}`;
    warn("scale-not-power-of-two", message);
  }
  const scaled = hasGradients ? tensors.filter((tensor) => scaleOf(tensor, assessment) !== 1) : [];
  const others = scaled.filter((tensor) => !takesLossScale(tensor));
  if (others.length > 0) {
    const message = `the loss scale was applied to ${foldedList(others)}, which are no gradients. Scan those without --scale, or together with the gradients.`;
    warn("non-gradients-scaled", message);
  }
  const unknown = scaled.filter(({ role }) => role === "unknown");
  if (unknown.length > 0) {
    const message = `the loss scale was also applied to ${foldedList(unknown)}, of unknown role. Give what is no gradient a role: --role 'NAME=weights'.`;
    warn("unknown-role-scaled", message);
  }
}

/** Null when nothing is asked of the tensors. */
async function gateOf(
  ranges: Assessment,
  settings: GateSettings,
  { repeats }: Evidence,
  warn: Warn,
): Promise<Gate | null> {
  if (hasGate(settings)) return (await import("./gate/gate.js")).runGate(ranges, settings, repeats, warn);
  if (settings.outputError !== undefined)
    warn("output-error-not-measured", "limits.outputError is for a trial, so this input has no gate.");
  return null;
}

export async function assemble(evidence: Evidence, judging: Judging): Promise<Assessed> {
  const { casts, scale, skipped, excluded, recordings, runs } = evidence;
  const isTrial = callsOf(runs).length > 0;
  if (!isTrial) refuseTrialSettings(judging.trial);
  const tensors = inStepOrder(evidence.tensors);
  const facts = { listed: tensors, skipped, recordings, runs, casts, scale, budget: judging.budget };
  const ranges = assess(facts, judging.gate);

  const warnings: Warning[] = [...evidence.warnings];
  const warn: Warn = (code, message, file) => warnings.push({ file: file ?? null, code, message });
  warnOfUnmatched(ranges, judging, warn);
  warnOfScale(ranges, warn);
  const { assessment, trial, gate } = isTrial
    ? (await import("./trial/gate.js")).judgeTrial(ranges, judging.trial, judging.gate, warn)
    : { assessment: ranges, gate: await gateOf(ranges, judging.gate, evidence, warn) };

  const report: Report = {
    schemaVersion: 1,
    tool: { name: "precision-scan", version: packageVersion() },
    scale,
    warnings,
    casts: casts.map(summaryOf),
    tensors,
    total: assessment.total,
    skipped,
    ...(excluded > 0 && { excluded }),
    ...(recordings?.length && { recordings }),
    ...(runs?.length && { runs: assessment.runs }),
    ...(trial && { trial }),
    advice: advise(assessment),
    gate,
  };
  return { report, assessment };
}
