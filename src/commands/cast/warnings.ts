/** What a conversion does that its error does not show. */

import type { Skipped } from "../../inputs/inputs.js";
import { CONSTANT_LABELS, constantKind } from "../../model/constants.js";
import { secondMomentOf } from "../../model/optimizer.js";
import { hasSwappedAxes } from "../../model/quantised.js";
import { guessRole } from "../../model/roles.js";
import { FP32 } from "../../numerics/formats.js";
import { keepsInf, round } from "../../numerics/rounder.js";
import type { Placed } from "../../output/tensor-files/layout.js";
import { unreadAmong } from "../../report/coverage.js";
import { sumOf } from "../../support/collections.js";
import { type Warning, warningOn } from "../../support/errors.js";
import { grouped, listed, listedNames, listedWithReasons } from "../../support/text.js";
import type { Choice, Choices } from "./conversion.js";

interface Rule {
  code: string;
  applies(choice: Choice): boolean;
  /** Of the tensors to which it applies. */
  message(names: string, choices: Choice[]): string;
}

const IF_A_MASK = "If that is a mask, keep it as stored with --exclude.";

/** Adam divides by their root, so a step from one that became zero is thousands of times too long. */
export function losesSecondMoments({ cast, measured }: Choice): boolean {
  if (measured.casts[cast.id].underflow === 0) return false;
  return secondMomentOf(measured.name, guessRole(measured) === "optimizer-state") !== undefined;
}

const RULES: Rule[] = [
  {
    code: "non-finite-input",
    applies: ({ measured }) => measured.nan + measured.inf > 0,
    message: (names) => `NaN or Inf is already in ${names}. The error leaves those values out.`,
  },
  {
    code: "inf-not-kept",
    applies: ({ cast, measured }) => measured.inf > 0 && !cast.scaling && !keepsInf(cast),
    message(names, choices) {
      const count = sumOf(choices, ({ measured }) => measured.inf);
      const result = Number.isNaN(round(Infinity, choices[0].cast)) ? "NaN" : "the largest value";
      return `${grouped(count)} Inf in ${names} become ${result}. ${IF_A_MASK}`;
    },
  },
  {
    code: "inf-under-scale",
    applies: ({ cast, measured }) => measured.inf > 0 && cast.scaling !== null,
    message: (names) =>
      `Inf in ${names} is written as Inf, but a real kernel would make NaN of all that shares its scale. ${IF_A_MASK}`,
  },
  {
    code: "second-moment-underflow",
    applies: losesSecondMoments,
    message: (names) => `some of Adam's second moments become zero, in ${names}.`,
  },
  {
    code: "keep-constant-wide",
    applies: ({ cast, measured }) =>
      constantKind(measured.name) !== undefined && measured.casts[cast.id].verdict !== "exact",
    message(names, choices) {
      const kinds = new Set(choices.flatMap(({ measured }) => constantKind(measured.name) ?? []));
      return `the cast rounds ${listed([...kinds].map((kind) => CONSTANT_LABELS[kind]))}, in ${names}. A small error in those is not a small error in the model.`;
    },
  },
  {
    code: "axes-as-stored",
    applies: ({ measured }) => hasSwappedAxes(measured.name, measured.quantised),
    message: (names) =>
      `${names} keeps its stored axes, (experts, out, in). Transformers wants the last two swapped in a plain tensor of that name.`,
  },
  {
    code: "below-float32",
    applies: ({ cast, measured }) =>
      cast.scaling !== null && measured.dtype === "float64" && (measured.minAbs ?? 1) < FP32.minNormal,
    message: (names) =>
      `${names} has values below the range of float32, in which a scaled cast is written. They lose more than the error shows.`,
  },
];

export function conversionWarnings(choices: Choices): Warning[] {
  return RULES.flatMap(({ code, applies, message }) => {
    const concerned = [...choices.values()].filter(applies);
    if (concerned.length === 0) return [];
    const names = listedNames(concerned.map(({ measured }) => measured));
    return { file: null, code, message: message(names, concerned) };
  });
}

export function spareWarnings(moments: { name: string }[]): Warning[] {
  const message = `kept as stored, since some of Adam's second moments would become zero: ${listedNames(moments)}. To cast one, name it with --include.`;
  return warningOn(moments, "second-moment-underflow", message);
}

/** Files whose paths differ only in their numbers are one model's shards. */
export function mergeWarnings(placed: Placed[]): Warning[] {
  const files = [...new Set(placed.map(({ source }) => source.file))];
  if (new Set(files.map((file) => file.replace(/\d+/g, ""))).size <= 1) return [];
  const message = `the tensors of ${listed(files, 4)} all go into the one output. For only some, name their files.`;
  return [{ file: null, code: "files-merged", message }];
}

/** Under `--allow-unread`: weights that could not be read are missing from the output, or are in it uncast. */
export function unreadWarnings(selected: Skipped[], notCarried: Skipped[]): Warning[] {
  const dropped = unreadAmong(notCarried);
  const droppedNames = new Set(dropped.map(({ name }) => name));
  const copied = unreadAmong(selected).filter(({ name }) => !droppedNames.has(name));
  const lacks = `the output lacks data that could not be read: ${listedWithReasons(dropped)}.`;
  const uncast = `data that could not be read is copied as stored, and not cast: ${listedWithReasons(copied)}.`;
  return [...warningOn(dropped, "unread-not-carried", lacks), ...warningOn(copied, "unread-not-cast", uncast)];
}
