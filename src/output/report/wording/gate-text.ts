/** The gate in words, for every kind of report. */

import { placeKey } from "../../../inputs/matching.js";
import { castLabel } from "../../../numerics/casts.js";
import { isRecipeId, RECIPES } from "../../../numerics/recipes.js";
import type { Assessed } from "../../../report/assemble.js";
import { isIncomplete, unreadAmong } from "../../../report/coverage.js";
import { unjudgedOptimizers } from "../../../report/optimizer-step.js";
import { censusOf } from "../../../report/recording/census.js";
import type { Violation } from "../../../report/schema.js";
import { foldedList, onRank } from "../../../report/wording.js";
import { sumOf } from "../../../support/collections.js";
import { foldByName } from "../../../support/fold-names.js";
import { counted, grouped, listed, printable } from "../../../support/text.js";
import { shortened } from "../../terminal/short-names.js";
import type { Gate } from "../../view.js";
import { labeller, withStep } from "./summary.js";
import { tensorNoun } from "./verdict.js";

const LONGEST_NAME = 120;

/** A pass says what it covered. */
function scanCoverage({ report, assessment }: Assessed): string {
  const { tensors, casts } = assessment;
  const census = censusOf(assessment);
  const roles = new Set(tensors.map(({ role }) => role));
  const labels = casts.map(({ id }) => castLabel(id));
  const known = [...roles].filter((role) => role !== "unknown").map((role) => role.replace("-", " "));
  const covered = `It covered ${counted(census.judged, tensorNoun(report))}${roles.has("unknown") ? "" : ` (${listed(known, 5)})`} in ${listed(labels, 4)}`;
  const gaps: [count: number, what: string][] = [
    [unreadAmong(report.skipped).length, "unread"],
    [report.excluded ?? 0, "that the filters left out"],
    [census.keptWide, "kept in float32"],
    [census.stepSkipped, "of skipped steps"],
    [census.saturates, "inside GELU, whose overflow is harmless"],
  ];
  const left = gaps.filter(([count]) => count > 0).map(([count, what]) => `the ${grouped(count)} ${what}`);
  const unjudged = new Set(unjudgedOptimizers(report.runs ?? []).map(({ optimizer }) => printable(optimizer)));
  if (unjudged.size > 0) left.push(`the step of ${listed([...unjudged])}`);
  return left.length > 0 ? `${covered}, and not ${left.join(", nor ")}.` : `${covered}.`;
}

/** With those at the steps that a long run omits. */
function timesOf(violations: Violation[]): number {
  return sumOf(violations, ({ repeats = 0 }) => 1 + repeats);
}

function violationText(violation: Violation, label: string): string {
  const { cast, message, rank, site } = violation;
  const place = `${withStep(label, violation)}${onRank(rank)}${site ? ` (${printable(site)})` : ""}`;
  const how = cast && (isRecipeId(cast) ? RECIPES[cast].label : castLabel(printable(cast)));
  return `${place}${how ? ` in ${how}:` : ""} ${printable(message)}`;
}

/** Unless `most` is Infinity, one entry stands for the same fault in repeated layers and at later steps. */
export function reportGate(assessed: Assessed, most: number, coverage = scanCoverage): Gate | undefined {
  const { report } = assessed;
  if (!report.gate) return undefined;
  const { passed, violations, remedy, newTensors = [], missingTensors = [] } = report.gate;
  const labelOf = labeller(passed ? [] : report.tensors);
  const nameOf = (violation: Violation): string =>
    shortened([labelOf(violation)], most === Infinity ? Infinity : LONGEST_NAME)[0];
  const shown =
    most === Infinity
      ? violations.map((violation) => ({ label: "", items: [violation] }))
      : foldByName(violations, nameOf, ({ cast, limit, found }) => `${cast}/${limit}/${found === null}`).slice(0, most);
  const texts = shown.map(({ label, items }) => {
    const [first] = items;
    const times = timesOf(items);
    const where = !label || label === nameOf(first) ? "over the steps" : `in ${label}`;
    return `${violationText(first, nameOf(first))}${times > 1 ? `; ${grouped(times)} like it ${where}` : ""}`;
  });
  const notes: string[] = [];
  if (violations.some(({ limit, site }) => limit === "nonFinite" && !site))
    notes.push('If a NaN or Inf is meant, leave its tensor out with --exclude, or set "allowNonFinite" in the config.');
  for (const [change, places] of Object.entries({ new: newTensors, missing: missingTensors })) {
    if (places.length > 0)
      notes.push(`${counted(places.length, "tensor")} ${change} since the baseline: ${foldedList(places)}.`);
  }
  const pass = report.runs?.some(isIncomplete) ? "No violation, in a partial recording." : "Gate passed.";
  const failing = report.trial ? "" : ` in ${counted(new Set(violations.map(placeKey)).size, tensorNoun(report))}`;
  return {
    passed,
    headline: passed ? pass : `Gate failed: ${counted(timesOf(violations), "violation")}${failing}.`,
    lead: passed ? coverage(assessed) : remedy,
    violations: texts,
    rest: timesOf(violations) - sumOf(shown, ({ items }) => timesOf(items)),
    notes,
  };
}
