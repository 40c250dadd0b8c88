/** The gate in words, for every kind of report. */

import { type Place, placeKey } from "../../../inputs/matching.js";
import { castLabel } from "../../../numerics/casts.js";
import { foldedList } from "../../../report/advice/wording.js";
import { unreadAmong } from "../../../report/coverage.js";
import type { Gate, Report, Violation } from "../../../report/schema.js";
import { situationOfReport } from "../../../report/situation.js";
import { sumOf } from "../../../support/collections.js";
import { foldByName } from "../../../support/fold-names.js";
import { clipped, counted, grouped, listed, printable } from "../../../support/text.js";
import { labeller, withStep } from "./summary.js";
import { tensorNoun } from "./verdict.js";

export function gateSentence({ passed, violations }: Gate, report: Report): string {
  const tensors = new Set(violations.map(placeKey));
  return passed
    ? "Gate passed."
    : `Gate failed: ${counted(violations.length, "violation")} in ${counted(tensors.size, tensorNoun(report))}.`;
}

/** A pass says what it covered. */
export function gateCoverage(report: Report): string {
  const { tensors, casts, sorted } = situationOfReport(report);
  const roles = new Set(tensors.map(({ role }) => role));
  const labels = listed(
    casts.map(({ id }) => castLabel(id)),
    4,
  );
  const known = [...roles].filter((role) => role !== "unknown").map((role) => role.replace("-", " "));
  const covered = `It covered ${counted(tensors.length, tensorNoun(report))}${roles.has("unknown") ? "" : ` (${listed(known, 5)})`} in ${labels}`;
  const gaps: [count: number, what: string][] = [
    [unreadAmong(report.skipped).length, "unread"],
    [report.excluded ?? 0, "that the filters left out"],
    [sorted.filter(({ keptWide }) => keptWide).length, "kept in float32"],
    [sorted.filter(({ keptWide, stepSkipped }) => stepSkipped && !keptWide).length, "of skipped steps"],
    [sorted.filter(({ saturates }) => saturates).length, "inside GELU, whose overflow is harmless"],
  ];
  const left = gaps.filter(([count]) => count > 0).map(([count, what]) => `the ${grouped(count)} ${what}`);
  return left.length > 0 ? `${covered}, and not ${left.join(", nor ")}.` : `${covered}.`;
}

function violationText(violation: Violation, label: string): string {
  const { cast, message, site } = violation;
  const place = `${withStep(label, violation)}${site ? ` (${printable(site)})` : ""}`;
  return `${place}${cast ? ` in ${castLabel(printable(cast))}:` : ""} ${printable(message)}`;
}

/**
 * The first `most` entries, and how many violations those leave out. Unless all are wanted, one entry stands for the
 * same fault in repeated layers and at later steps.
 */
export function violationTexts(
  { gate, tensors }: Report,
  most: number,
  longestName = Infinity,
): { texts: string[]; rest: number } {
  const violations = gate?.violations ?? [];
  const labelOf = labeller(tensors);
  const nameOf = (violation: Violation): string => clipped(labelOf(violation), longestName);
  if (most === Infinity)
    return { texts: violations.map((violation) => violationText(violation, nameOf(violation))), rest: 0 };
  const shown = foldByName(violations, nameOf, ({ cast, limit, found }) => `${cast}/${limit}/${found === null}`).slice(
    0,
    most,
  );
  const texts = shown.map(({ label, items: [first, ...alike] }) => {
    const where = label === nameOf(first) ? "over the steps" : `in ${label}`;
    return `${violationText(first, nameOf(first))}${alike.length > 0 ? `; ${grouped(alike.length + 1)} like it ${where}` : ""}`;
  });
  return { texts, rest: violations.length - sumOf(shown, ({ items }) => items.length) };
}

/** What follows the violations. */
export function gateNotes({ violations, newTensors = [], missingTensors = [] }: Gate): string[] {
  const sentence = (places: Place[], what: string): string[] =>
    places.length > 0 ? [`${counted(places.length, "tensor")} ${what}: ${foldedList(places)}.`] : [];
  const allowing =
    'If a NaN or Inf is meant, leave its tensor out with --exclude, or set "allowNonFinite" in the config.';
  return [
    ...(violations.some(({ limit, site }) => limit === "nonFinite" && !site) ? [allowing] : []),
    ...sentence(newTensors, "new since the baseline"),
    ...sentence(missingTensors, "missing since the baseline"),
  ];
}
