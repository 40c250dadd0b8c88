import { posix } from "node:path";
import { stepPlaceKey } from "../inputs/matching.js";
import { stepsOfPaths } from "../model/steps.js";
import { parseCast } from "../numerics/casts.js";
import { distinct, sumOf } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { byCodePoint, printable, quoted, scaleText } from "../support/text.js";
import type { Evidence } from "./assemble.js";
import { violationKey } from "./gate/limits.js";
import type { Report } from "./schema.js";

/** A saved report is judged anew, so its warnings about how it was judged no longer apply. */
const ABOUT_JUDGING = [
  "role-unmatched",
  "override-unmatched",
  "baseline-partial",
  "baseline-missing",
  "baseline-scale-differs",
  "baseline-range-grew",
  "scale-not-power-of-two",
  "non-gradients-scaled",
  "unknown-role-scaled",
  "behaviour-not-replayed",
  "config-mismatch",
  "output-error-not-measured",
  "saved-gate-not-applied",
  "violations-not-counted",
];

export interface Saved {
  path: string;
  report: Report;
}

/** A count holds for as long as its limit is the same, which its key tells. */
function repeatsIn(reports: Report[]): Map<string, number> {
  const repeats = new Map<string, number>();
  for (const violation of reports.flatMap(({ gate }) => gate?.violations ?? []))
    if (violation.repeats !== undefined) repeats.set(violationKey(violation), violation.repeats);
  return repeats;
}

/** The evidence of one scan over all the reports' files. A report's path may tell its tensors' step. */
export function mergeReports(reports: Saved[]): Evidence {
  const { steps } = stepsOfPaths(reports.map(({ path }) => path));
  const [first] = reports;
  const idsOf = ({ casts }: Report): string[] => casts.map(({ id }) => id);
  const ids = idsOf(first.report);
  const origins = new Map<string, string>();
  for (const { path, report } of reports) {
    const refuse = (why: string): InputError =>
      new InputError(`cannot merge ${printable(first.path)} and ${printable(path)}: ${why}`);
    if (report.scale !== first.report.scale) {
      throw refuse(
        `their scales are ${scaleText(first.report.scale)} and ${scaleText(report.scale)}.\nScan both with the same --scale.`,
      );
    }
    if (String(idsOf(report).sort(byCodePoint)) !== String(ids.toSorted(byCodePoint))) {
      throw refuse(`their casts are ${ids} and ${idsOf(report)}.\nScan both with the same -f.`);
    }
    for (const tensor of report.tensors) {
      if (steps.has(path)) tensor.step ??= steps.get(path);
      const { file, name, step, rank } = tensor;
      const key = stepPlaceKey({ file: posix.normalize(file), name, step, rank });
      const origin = origins.get(key);
      if (origin !== undefined) {
        throw new InputError(
          `cannot merge ${printable(origin)} and ${printable(path)}: both have ${quoted(name)} of ${printable(file)}, which would count twice.\n` +
            "If they are different files, scan them by paths that differ.",
        );
      }
      origins.set(key, path);
    }
  }
  const all = reports.map(({ report }) => report);
  return {
    casts: ids.map((id) => parseCast(id)),
    scale: first.report.scale,
    tensors: all.flatMap(({ tensors }) => tensors),
    skipped: distinct(all.flatMap(({ skipped }) => skipped)),
    warnings: distinct(all.flatMap(({ warnings }) => warnings)).filter(({ code }) => !ABOUT_JUDGING.includes(code)),
    recordings: distinct(all.flatMap(({ recordings = [] }) => recordings)),
    runs: all.flatMap(({ runs = [] }) => runs),
    repeats: repeatsIn(all),
    excluded: sumOf(all, ({ excluded = 0 }) => excluded),
  };
}
