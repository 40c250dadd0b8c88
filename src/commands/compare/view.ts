/** A comparison, and what is said of it. */

import type { Skipped } from "../../inputs/inputs.js";
import type { Place } from "../../inputs/matching.js";
import { labeller, skippedSentence } from "../../output/report/wording/summary.js";
import { type Answer, firstRows, gateOf, type View } from "../../output/view.js";
import { unreadAmong } from "../../report/coverage.js";
import { groupBy } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { foldedText } from "../../support/fold-names.js";
import { counted, figure, grouped, listed, listedNames, printable } from "../../support/text.js";
import { type ComparedTensor, type Fault, MOST_TIMES_EXPECTED, storageOf } from "./judge.js";

/** With `--json` it is printed as it is, and an Infinity as null. */
export interface Comparison {
  reference: string;
  other: string;
  maxL2Error?: number;
  warnings: Warning[];
  /** In the reference's order. */
  tensors: ComparedTensor[];
  total: { count: number; l2: number; expectedL2: number; maxAbs: number; nonFinite: number };
  onlyInReference: string[];
  onlyInOther: string[];
  /** Passed over, since only the reference has any. */
  optimizerState: string[];
  skipped: Skipped[];
  gate: { passed: boolean; violations: (Place & Fault)[] } | null;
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
  return `${subject} is as close as ${storage} can come: ${overall}, for ${figure(total.expectedL2)} expected.`;
}

function answerOf(comparison: Comparison): Answer {
  const { tensors, optimizerState: state } = comparison;
  const gaps = gapsOf(comparison);
  const excused = clampedText(comparison);
  if (state.length > 0)
    excused.push(`Passed over ${counted(state.length, "tensor")} of optimizer state, which only the reference has.`);
  const wrong = tensors.filter(({ fault }) => fault);
  const [first] = wrong;
  if (!first && gaps.length === 0)
    return { tone: "good", headline: passText(comparison, "Every tensor"), details: excused };
  if (!first) {
    const headline = `Not everything was compared. ${passText(comparison, "Each compared tensor")}`;
    return { tone: "warning", headline, details: [...gaps, ...excused] };
  }
  const details = [...gaps];
  if (wrong.length > 1)
    details.unshift(`It is the first of ${grouped(wrong.length)} that went wrong, in the reference's order.`);
  const beyondRounding = wrong.filter(({ fault }) => fault?.limit === "check");
  if (beyondRounding.length > tensors.length / 2)
    details.push("Two runs, or calibrated weights, differ by more than one rounding: judge those with --max-l2-error.");
  else if (beyondRounding.some(({ other }) => other.quantised))
    details.push("If it was calibrated, as by GPTQ or AWQ, that may be on purpose: use --max-l2-error.");
  const headline = `${labeller(tensors)(first)} ${printable(first.fault?.message ?? "")}`;
  return { tone: "bad", headline, details: [...details, ...excused] };
}

function figureCells(tensor: ComparedTensor): string[] {
  const { l2, expectedL2, maxAbs, nonFinite, clamped, fault } = tensor;
  if (l2 === null) return ["other shape", "", "", ""];
  if (clamped) return ["clamped", "", "", figure(maxAbs)];
  const times = timesExpected(tensor);
  const largest = nonFinite > 0 ? "NaN or Inf" : figure(maxAbs);
  const timesText = times < 10 ? times.toFixed(2) : figure(times);
  const isOffInPart = fault?.limit === "check" && times <= MOST_TIMES_EXPECTED;
  return [figure(l2), figure(expectedL2), isOffInPart ? `${timesText} in all` : timesText, largest];
}

/** The tensors that the answer rests on: those that went wrong, or else those that came nearest to it. */
function tellingTensors({ tensors, maxL2Error }: Comparison, most: number): [ComparedTensor[], title?: string] {
  if (tensors.length <= most) return [tensors];
  const wrong = tensors.filter(({ fault }) => fault);
  if (wrong.length > 0) return [wrong, "Tensors that went wrong"];
  const badness = (tensor: ComparedTensor): number =>
    maxL2Error === undefined ? timesExpected(tensor) : (tensor.l2 ?? 0);
  const changed = tensors.filter(({ l2, clamped }) => l2 && !clamped);
  return [changed.sort((left, right) => badness(right) - badness(left)), "Tensors that are furthest off"];
}

export function viewOf(comparison: Comparison, most: number): View {
  const { reference, other, tensors, total, gate, onlyInOther, skipped } = comparison;
  const labelOf = labeller(tensors);
  const [telling, title] = tellingTensors(comparison, most);
  const storageText = (tensor: ComparedTensor): string => printable(storageOf(tensor.other));
  // A scheme's name is long. Where every row has the same, it gives way to the tensors' own.
  const [storage, ...otherStorages] = new Set(telling.slice(0, most).map(storageText));
  const isMixed = otherStorages.length > 0;
  const lead = isMixed ? ["Tensor", "Stored as"] : [`Tensor, in ${storage}`];
  const headings = [...lead, "L2 error", "Expected", "Times", "Largest diff."];
  const rowOf = (tensor: ComparedTensor): string[] =>
    [labelOf(tensor)].concat(isMixed ? storageText(tensor) : [], figureCells(tensor));
  // What one input passes over, the other usually does too.
  const distinct = new Map(skipped.map((skip) => [`${skip.name}\0${skip.reason}`, skip]));
  return {
    title: printable(`${other} against ${reference}`),
    facts: `${counted(tensors.length, "tensor")}, ${counted(total.count, "value")}`,
    ...answerOf(comparison),
    listings: [{ title, headings, ...firstRows(telling, most, rowOf) }],
    gate: gateOf(
      gate?.violations.map((violation) => `${labelOf(violation)} ${printable(violation.message)}`),
      most,
    ),
    notes: [
      onlyInOther.length > 0 ? `Only in the other: ${namesText(onlyInOther)}.` : undefined,
      skippedSentence({ skipped: [...distinct.values()] }),
    ],
  };
}
