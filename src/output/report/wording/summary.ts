/** What a report says of its input, apart from the answer. */

import { posix } from "node:path";
import type { Place } from "../../../inputs/matching.js";
import { withoutMetadataFile } from "../../../model/files.js";
import { guessRole, ROLES } from "../../../model/roles.js";
import { castLabel } from "../../../numerics/casts.js";
import type { Assessed } from "../../../report/assemble.js";
import { bitsPerValueIn, storedBits } from "../../../report/coverage.js";
import { canRecord, GAP_NAMES } from "../../../report/findings/notes.js";
import { censusOf, countedIn } from "../../../report/recording/census.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { byFrequency, sumOf } from "../../../support/collections.js";
import {
  byteSize,
  counted,
  figure,
  grouped,
  listed,
  listedWithReasons,
  percent,
  printable,
  quoted,
  scaleText,
} from "../../../support/text.js";
import { tensorNoun } from "./verdict.js";

function baseName(file: string): string {
  return file === "-" ? "stdin" : posix.basename(withoutMetadataFile(file));
}

/** "a (3), b (1)", the commonest first. */
function tallied(items: readonly string[], most: number): string {
  const sorted = byFrequency(items);
  return listed(
    sorted.map(([item, count]) => (sorted.length > 1 ? `${item} (${grouped(count)})` : item)),
    most,
  );
}

export function titleOf({
  tensors,
  recordings = [],
}: { tensors: readonly Place[] } & Pick<Report, "recordings">): string {
  // A pooled result has only its worst rank's file.
  const files = [...new Set([...recordings, ...tensors].map(({ file }) => file))];
  const names = [...new Set(files.map(baseName))];
  return printable(
    names.length <= 2 && (names.length === files.length || tensors[0].step !== undefined)
      ? names.join(", ")
      : `${baseName(files[0])} and ${grouped(files.length - 1)} more files`,
  );
}

/** The alarm and the gate count only those that are faults, so the rest stand apart. */
function nonFiniteParts({ tensors, total }: Report): string[] {
  const faults = countedIn(total.nan + total.inf > 0 ? tensors : []);
  const amounts = {
    NaN: faults.nan,
    Inf: faults.inf,
    "unjudged NaN": total.nan - faults.nan,
    "unjudged Inf": total.inf - faults.inf,
  };
  return Object.entries(amounts).flatMap(([name, count]) => (count > 0 ? `${grouped(count)} ${name}` : []));
}

export function contentsOf(report: Report): string {
  const { tensors, total, scale, advice } = report;
  const { count, zeros, minAbs, maxAbs } = total;
  const special = nonFiniteParts(report);
  if (zeros > 0) special.push(`${percent(zeros / count)} zero`);
  const steps = advice.steps ?? [];
  const when = steps.length === 1 ? `step ${steps[0].step}` : counted(steps.length, "step");
  const omitted = sumOf(report.runs ?? [], (run) => run.omitted?.results ?? 0);
  const parts = [
    `${counted(tensors.length + omitted, tensorNoun(report))}${steps.length > 0 ? ` at ${when}` : ""}`,
    `${omitted > 0 ? `${grouped(tensors.length)} of them retained, with ` : ""}${counted(count, "value")}${special.length > 0 ? ` (${special.join(", ")})` : ""}`,
    printable(listed([...new Set(tensors.map(({ dtype, quantised }) => quantised ?? dtype))])),
  ];
  if (minAbs !== null) parts.push(`|x| ${figure(minAbs)} to ${figure(maxAbs)}`);
  if (scale !== 1) {
    const scaled = tensors.some((tensor) => tensor.scale === 1) ? "gradients cast" : "cast";
    parts.push(`${scaled} at a scale of ${scaleText(scale)}`);
  }
  return parts.join(", ");
}

/** Only weights are stored one format to a tensor. At 8 bits or fewer, their error says little of their harm. */
export function planSentence({ report, assessment }: Assessed): string | undefined {
  const { tensors, casts, advice } = report;
  const isWeight = ({ role, estimated }: Tensor): boolean => role === "weights" && !estimated;
  if (!tensors.some(isWeight) || advice.storedAs || assessment.isMostlyUnread) return undefined;
  if (casts.some(({ bitsPerValue }) => bitsPerValue < 9))
    return 'At 8 bits or fewer, L2 error does not tell which tensors can bear it. "precision-scan plan" does, if you give it their --gradients.';
  if (report.total.nan > 0) return undefined;
  const chosen: (string | null)[] = [];
  let stored = 0;
  let planned = 0;
  advice.plan.forEach(({ cast }, index) => {
    const tensor = tensors[index];
    if (!isWeight(tensor)) return;
    chosen.push(cast);
    stored += (tensor.count * storedBits(tensor)) / 8;
    const into = assessment.casts.find(({ id }) => id === cast);
    planned += (tensor.count * (into ? bitsPerValueIn(into, [tensor]) : storedBits(tensor))) / 8;
  });
  if (planned >= stored) return undefined;
  const parts = byFrequency(chosen).map(
    ([id, count]) => `${grouped(count)} ${id ? `in ${castLabel(id)}` : "as stored"}`,
  );
  return `Plan by tensor: ${listed(parts, 5)}. It saves ${byteSize(stored - planned)} of ${byteSize(stored)} (${percent(1 - planned / stored)}).`;
}

/** The caveats that are the same on every run of a kind. */
export function notCoveredSentence({ report, assessment }: Assessed): string | undefined {
  const gaps = report.advice.findings.flatMap(({ code }) => GAP_NAMES[code] ?? []);
  if (report.recordings) {
    const wide = censusOf(assessment).keptWide;
    if (wide > 0) gaps.push(`the ${counted(wide, "result")} kept in float32`);
    gaps.push("the insides of fused and custom kernels");
  }
  if (gaps.length === 0) return undefined;
  const hint = !report.recordings && canRecord(assessment.tensors) ? ' For more: "precision-scan trial".' : "";
  return `Not covered: ${listed(gaps, Infinity)}.${hint}`;
}

/** A recording knows its roles. */
export function rolesSentence({ tensors }: Report): string | undefined {
  if (tensors.every(({ estimated }) => estimated)) return undefined;
  const all = tensors.map(({ role }) => role);
  const roles = tallied(all, ROLES.length);
  if (!tensors.every((tensor) => tensor.role === guessRole(tensor))) return `Role: ${roles}.`;
  return all.every((role) => role === "unknown")
    ? "Role: unknown. Set it with --role for advice that suits it."
    : `Role: ${roles}, guessed from the names. --role sets it.`;
}

export function skippedSentence({ skipped, excluded }: Pick<Report, "skipped" | "excluded">): string | undefined {
  // An alias's reason names what it repeats, so each would be tallied alone.
  const reasons = skipped.map(({ code, reason }) => (code === "alias" ? code : printable(reason)));
  const passedOver = skipped.length <= 3 ? listedWithReasons(skipped) : tallied(reasons, 5);
  const sentences: string[] = [];
  if (skipped.length > 0) sentences.push(`Skipped ${grouped(skipped.length)}: ${passedOver}.`);
  if (excluded) sentences.push(`Not selected: ${grouped(excluded)}.`);
  return sentences.join(" ") || undefined;
}

export function skippedTexts(skipped: Report["skipped"]): string[] {
  return skipped.map(({ file, name, reason }) => `Skipped ${quoted(name)} in ${printable(`${file}: ${reason}`)}.`);
}

/** A tensor goes by its name alone, unless another file has that name at the same step. */
export function labeller(tensors: readonly Place[]): (tensor: Place) => string {
  const seen = new Set<string>();
  const repeated = new Set<string>();
  for (const { name, step } of tensors) {
    if (seen.size === seen.add(step === undefined ? name : `${step}\0${name}`).size) repeated.add(name);
  }
  return ({ file, name }) => printable(repeated.has(name) ? `${file}::${name}` : name);
}

/** For a list in which each step's tensors stand apart. */
export function withStep(label: string, { step }: Place): string {
  return step === undefined ? label : `${label} at step ${step}`;
}

export function warningText({ file, message }: Report["warnings"][number]): string {
  return printable(file === null ? message : `${file}: ${message}`);
}
