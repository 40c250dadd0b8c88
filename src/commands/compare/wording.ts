/** What the terminal and Markdown both say of a comparison. */

import { labeller, skippedSentence } from "../../output/report/wording/summary.js";
import { unreadAmong } from "../../report/coverage.js";
import { groupBy } from "../../support/collections.js";
import { foldedText } from "../../support/fold-names.js";
import { counted, figure, grouped, listed, listedNames, printable } from "../../support/text.js";
import { MOST_TIMES_EXPECTED, storageOf } from "./judge.js";
import type { ComparedTensor, Comparison } from "./result.js";

export const HEADINGS = ["Tensor", "Stored as", "L2 error", "Expected", "Times", "Largest diff."];

interface GateText {
  sentence: string;
  violations: string[];
}

interface Answer {
  tone: "good" | "warning" | "bad";
  headline: string;
  details: string[];
}

export function titleOfComparison({ reference, other }: Comparison): string {
  return printable(`${other} against ${reference}`);
}

export function factsOf({ tensors, total }: Comparison): string {
  return `${counted(tensors.length, "tensor")}, ${counted(total.count, "value")}`;
}

function timesExpected({ l2, expectedL2 }: ComparedTensor): number {
  return l2 ? l2 / (expectedL2 ?? 0) : 0;
}

function namesText(names: string[]): string {
  return `${counted(names.length, "tensor")}, ${foldedText(names)}`;
}

/** What was not compared, and should have been. */
function gapsOf({ onlyInReference: missing, skipped }: Comparison): string[] {
  const unread = [...new Map(unreadAmong(skipped).map((skip) => [skip.name, skip])).values()];
  const gaps: string[] = [];
  if (missing.length > 0) gaps.push(`Only in the reference: ${namesText(missing)}.`);
  if (unread.length > 0) gaps.push(`Could not be read: ${listedNames(unread)}.`);
  return gaps;
}

function clampedText({ tensors }: Comparison): string[] {
  const clamped = tensors.flatMap(({ name, clamped }) => (clamped ? { name, ...clamped } : []));
  const alike = groupBy(clamped, ({ kind, from, to }) => `${kind} ${from} ${to}`);
  return [...alike.values()].map((group) => {
    const [{ kind, from, to }] = group;
    const names = foldedText(group.map(({ name }) => name));
    return `Clamped from ${figure(from)} to ${figure(to)}, which passes in ${counted(group.length, kind)}: ${names}.`;
  });
}

function passText({ tensors, total, maxL2Error }: Comparison, every: string): string {
  const subject = tensors.some(({ clamped }) => clamped) ? `${every} but the clamped constants` : every;
  if (total.maxAbs === 0) return `${subject} has the same values as the reference.`;
  const overall = `L2 error ${figure(total.l2)} in all`;
  if (maxL2Error !== undefined) return `${subject} is within the limit of ${figure(maxL2Error)}: ${overall}.`;
  const changed = tensors.filter(({ maxAbs, clamped }) => maxAbs !== 0 && !clamped);
  const storage = printable(listed([...new Set(changed.map(({ other }) => storageOf(other)))]));
  return `${subject} is as close as ${storage} can be expected to come: ${overall}, for ${figure(total.expectedL2)} expected.`;
}

export function answerOfComparison(comparison: Comparison): Answer {
  const { tensors } = comparison;
  const gaps = gapsOf(comparison);
  const clamped = clampedText(comparison);
  const wrong = tensors.filter(({ fault }) => fault);
  const [first] = wrong;
  if (!first && gaps.length === 0)
    return { tone: "good", headline: passText(comparison, "Every tensor"), details: clamped };
  if (!first) {
    const headline = `Not everything was compared. ${passText(comparison, "Each compared tensor")}`;
    return { tone: "warning", headline, details: [...gaps, ...clamped] };
  }
  const details: string[] = [];
  if (wrong.length > 1)
    details.push(`It is the first of ${grouped(wrong.length)} that went wrong, in the reference's order.`);
  const beyondRounding = wrong.filter(({ fault }) => fault?.limit === "check");
  if (beyondRounding.length > tensors.length / 2)
    details.push("Two runs, or calibrated weights, differ by more than one rounding: judge those with --max-l2-error.");
  else if (beyondRounding.some(({ other }) => other.quantised))
    details.push("If it was calibrated, as by GPTQ or AWQ, that may be on purpose: use --max-l2-error.");
  const headline = `${labeller(tensors)(first)} ${printable(first.fault?.message ?? "")}`;
  return { tone: "bad", headline, details: [...details, ...gaps, ...clamped] };
}

/** The tensors that the answer rests on: the first that went wrong, or else those that came nearest to it. */
export function tableOf({ tensors, maxL2Error }: Comparison, most: number): { title: string; rows: string[][] } {
  const wrong = tensors.filter(({ fault }) => fault);
  const badness = (tensor: ComparedTensor): number =>
    maxL2Error === undefined ? timesExpected(tensor) : (tensor.l2 ?? 0);
  const labelOf = labeller(tensors);
  const rowOf = (tensor: ComparedTensor): string[] => {
    const { l2, expectedL2, maxAbs, nonFinite, other, fault } = tensor;
    const lead = [labelOf(tensor), printable(storageOf(other))];
    if (l2 === null) return [...lead, "other shape", "", "", ""];
    if (tensor.clamped) return [...lead, "clamped", "", "", figure(maxAbs)];
    const times = timesExpected(tensor);
    const largest = nonFinite > 0 ? "NaN or Inf" : figure(maxAbs);
    const timesText = times < 10 ? times.toFixed(2) : figure(times);
    const isOffInPart = fault?.limit === "check" && times <= MOST_TIMES_EXPECTED;
    return [...lead, figure(l2), figure(expectedL2), isOffInPart ? `${timesText} in all` : timesText, largest];
  };
  if (tensors.length <= most) return { title: "", rows: tensors.map(rowOf) };
  if (wrong.length > 0) return { title: "Tensors that went wrong", rows: wrong.slice(0, most).map(rowOf) };
  const changed = tensors
    .filter(({ l2, clamped }) => l2 && !clamped)
    .sort((left, right) => badness(right) - badness(left));
  return { title: "Tensors that are furthest off", rows: changed.slice(0, most).map(rowOf) };
}

export function notesOf({ onlyInOther, skipped }: Comparison): string {
  const extra = `Only in the other: ${namesText(onlyInOther)}.`;
  // What one input passes over, the other usually does too.
  const distinct = new Map(skipped.map((skip) => [`${skip.name}\0${skip.reason}`, skip]));
  return `${onlyInOther.length > 0 ? extra : ""} ${skippedSentence({ skipped: [...distinct.values()] }) ?? ""}`.trim();
}

export function gateOfComparison({ gate, tensors }: Comparison): GateText | undefined {
  if (!gate) return undefined;
  const labelOf = labeller(tensors);
  return {
    sentence: gate.passed ? "Gate passed." : `Gate failed: ${counted(gate.violations.length, "violation")}.`,
    violations: gate.violations.map((violation) => `${labelOf(violation)} ${printable(violation.message)}`),
  };
}
