/** Compares a scan with an earlier one. Only a clear worsening counts, so that ordinary steps pass. */
import { matchTensors } from "../../inputs/matching.js";
import { type CastFigures, fits, isWorse } from "../../measure/figures.js";
import { type Cast, unitRoundoff } from "../../numerics/casts.js";
import { InputError } from "../../support/errors.js";
import { counted, figure, listedNames, printable, scaleText } from "../../support/text.js";
import { negligibleGradients } from "../noise.js";
import type { Gate, Report, Tensor, Violation } from "../schema.js";
import type { Situation } from "../situation.js";

export interface Baseline {
  path: string;
  report: Report;
}

/** The casts to compare. It throws for a baseline that cannot be compared, and needs no measurement to tell. */
export function commonCasts({ path, report }: Baseline, casts: readonly Cast[], scale: number): Cast[] {
  const subject = `the baseline ${printable(path)}`;
  if (report.scale !== scale) {
    throw new InputError(
      `${subject} was scanned at scale ${scaleText(report.scale)}, and this scan is at ${scaleText(scale)}.\n` +
        `Pass --scale ${scaleText(report.scale)}, or save a new baseline.`,
    );
  }
  const ids = report.casts.map(({ id }) => id);
  const common = casts.filter(({ id }) => ids.includes(id));
  if (common.length > 0) return common;
  throw new InputError(
    `${subject} has no cast in common with this scan.\nPass -f ${ids.join(",")}, or save a new baseline.`,
  );
}

function described({ verdict, error, overflow }: CastFigures): string {
  return `${verdict} (${error ? `L2 error ${figure(error.l2)}` : counted(overflow, "value")})`;
}

function regression(
  now: CastFigures,
  before: CastFigures,
  cast: Cast,
): Pick<Violation, "allowed" | "found" | "message"> | undefined {
  const found = now.error?.l2 ?? null;
  const wasDegraded = before.verdict === "degraded";
  const allowed = wasDegraded ? 2 * (before.error?.l2 ?? 0) : unitRoundoff(cast);
  if (!fits(now.verdict) && isWorse(now.verdict, before.verdict)) {
    return { allowed, found, message: `went from ${described(before)} in the baseline to ${described(now)}` };
  }
  if (!wasDegraded || found === null || found <= allowed) return undefined;
  return {
    allowed,
    found,
    message: `L2 error more than doubled, from ${figure(before.error?.l2)} in the baseline to ${figure(found)}`,
  };
}

export function compareWithBaseline(baseline: Baseline, situation: Situation): Omit<Gate, "passed"> {
  const { tensors, negligible } = situation;
  const earlier = baseline.report.tensors;
  const casts = commonCasts(baseline, situation.casts, situation.scale);
  const matches = matchTensors(tensors, earlier);
  if (matches.size === 0) {
    throw new InputError(
      `no tensor matches the baseline ${printable(baseline.path)}: it has ${listedNames(earlier)}, and this scan has ${listedNames(tensors)}.\n` +
        "Tensors match by name, and by file too where a name repeats.",
    );
  }
  const wasNegligible = negligibleGradients(earlier);
  const violations: Violation[] = [];
  for (const [tensor, before] of matches) {
    const { file, name, count, zeros } = tensor;
    if (count > 0 && zeros === count && before.nonzero > 0 && !wasNegligible.has(before)) {
      const message = `has become all zero, from ${counted(before.nonzero, "non-zero value")} in the baseline`;
      violations.push({
        file,
        name,
        cast: null,
        limit: "baseline",
        allowed: before.zeros / before.count,
        found: 1,
        message,
      });
    }
    for (const cast of casts) {
      const now = tensor.casts[cast.id];
      const worse = negligible.has(tensor) && now.error ? undefined : regression(now, before.casts[cast.id], cast);
      if (worse) violations.push({ file, name, cast: cast.id, limit: "baseline", ...worse });
    }
  }
  const matched = new Set(matches.values());
  const places = (list: Tensor[]): Gate["newTensors"] => list.map(({ file, name }) => ({ file, name }));
  return {
    violations,
    newTensors: places(tensors.filter((tensor) => !matches.has(tensor))),
    missingTensors: places(earlier.filter((tensor) => !matched.has(tensor))),
  };
}
