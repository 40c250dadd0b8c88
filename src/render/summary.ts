/** Wording and selections that the terminal, Markdown and HTML reports share. */

import { posix } from "node:path";
import type { Place } from "../inputs/matching.js";
import { type CastFigures, fits } from "../measure/figures.js";
import { castLabel } from "../numerics/casts.js";
import { guessRole } from "../report/roles.js";
import type { Gate, Report, Tensor, Violation } from "../report/schema.js";
import { byFrequency } from "../support/collections.js";
import {
  countAndShare,
  counted,
  figure,
  grouped,
  listed,
  listedNames,
  percent,
  printable,
  quoted,
  scaleText,
} from "../support/text.js";

function baseName(file: string): string {
  return file === "-" ? "stdin" : posix.basename(file);
}

/** "a (3), b (1)", the commonest first. */
function tallied(items: readonly string[], most: number): string {
  const sorted = byFrequency(items);
  return listed(
    sorted.map(([item, count]) => (sorted.length > 1 ? `${item} (${grouped(count)})` : item)),
    most,
  );
}

export function titleOf({ tensors }: { tensors: readonly Place[] }): string {
  const files = [...new Set(tensors.map(({ file }) => file))];
  return printable(
    files.length <= 2
      ? files.map(baseName).join(", ")
      : `${baseName(files[0])} and ${grouped(files.length - 1)} more files`,
  );
}

export function contentsOf({ tensors, total, scale }: Report): string {
  const { count, zeros, nan, inf, minAbs, maxAbs } = total;
  const special = [
    nan > 0 && `${grouped(nan)} NaN`,
    inf > 0 && `${grouped(inf)} Inf`,
    zeros > 0 && `${percent(zeros / count)} zero`,
  ].filter(Boolean);
  const parts = [
    counted(tensors.length, "tensor"),
    `${counted(count, "value")}${special.length > 0 ? ` (${special.join(", ")})` : ""}`,
    printable(listed([...new Set(tensors.map(({ dtype }) => dtype))])),
    minAbs !== null && `|x| ${figure(minAbs)} to ${figure(maxAbs)}`,
    scale !== 1 && `cast at a scale of ${scaleText(scale)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function rolesSentence({ tensors }: Report): string {
  const roles = tallied(
    tensors.map(({ role }) => role),
    6,
  );
  if (!tensors.every((tensor) => tensor.role === guessRole(tensor))) return `Role: ${roles}.`;
  return roles === "unknown"
    ? "Role: unknown. Set it with --role for advice that suits it."
    : `Role: ${roles}, guessed from the names. --role sets it.`;
}

export function skippedSentence({ skipped, excluded }: Pick<Report, "skipped" | "excluded">): string | undefined {
  const passedOver =
    skipped.length <= 3
      ? listed(skipped.map(({ name, reason }) => `${quoted(name)} (${printable(reason)})`))
      : tallied(
          skipped.map(({ reason }) => printable(reason.replace(/^(alias|the same file) (of|as) .*/s, "$1"))),
          5,
        );
  const sentences = [
    skipped.length > 0 && `Skipped ${grouped(skipped.length)}: ${passedOver}.`,
    excluded && `Not selected: ${grouped(excluded)}.`,
  ];
  return sentences.filter(Boolean).join(" ") || undefined;
}

/** A tensor goes by its name alone, unless another file has that name too. */
export function labeller(tensors: readonly Place[]): (tensor: Place) => string {
  const seen = new Set<string>();
  const repeated = new Set(tensors.filter(({ name }) => seen.size === seen.add(name).size).map(({ name }) => name));
  return ({ file, name }) => printable(repeated.has(name) ? `${file}::${name}` : name);
}

export const FIGURE_HEADINGS = [
  "Verdict",
  "Overflow",
  "Underflow",
  "Subnormal flush",
  "L2 error",
  "Mean error",
  "Max error",
];

/** One cell for each of FIGURE_HEADINGS. */
export function figureCells(
  { verdict, overflow, underflow, subnormal, error }: CastFigures,
  nonzero: number,
): string[] {
  const counts = [overflow, underflow, subnormal].map((count) => countAndShare(count, nonzero));
  return [verdict, ...counts, figure(error?.l2), figure(error?.mean), figure(error?.max)];
}

/** The tensors that a cast does not hold, the worst first. */
export function misfits({ tensors }: Report, id: string): Tensor[] {
  const badness = ({ casts: { [id]: figures }, nonzero }: Tensor): number =>
    figures.error?.l2 ?? 1 + figures.overflow / nonzero;
  return tensors.filter(({ casts }) => !fits(casts[id].verdict)).sort((left, right) => badness(right) - badness(left));
}

export function gateSentence({ passed, violations }: Gate): string {
  const tensors = new Set(violations.map(({ file, name }) => `${file}\0${name}`));
  return passed
    ? "Gate passed."
    : `Gate failed: ${counted(violations.length, "violation")} in ${counted(tensors.size, "tensor")}.`;
}

export function violationText({ cast, message }: Violation, label: string): string {
  return `${label}${cast ? ` in ${castLabel(printable(cast))}:` : ""} ${printable(message)}`;
}

/** What follows the violations. */
export function gateNotes({ violations, newTensors = [], missingTensors = [] }: Gate): string[] {
  const sentence = (places: Place[], what: string): string[] =>
    places.length > 0 ? [`${counted(places.length, "tensor")} ${what}: ${listedNames(places)}.`] : [];
  const allowing =
    'If a NaN or Inf is meant, leave its tensor out with --exclude, or set "allowNonFinite" in the config.';
  return [
    ...(violations.some(({ limit }) => limit === "nonFinite") ? [allowing] : []),
    ...sentence(newTensors, "new since the baseline"),
    ...sentence(missingTensors, "missing since the baseline"),
  ];
}

export function warningText({ file, message }: Report["warnings"][number]): string {
  return printable(file === null ? message : `${file}: ${message}`);
}
