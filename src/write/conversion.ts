/** Judging a conversion: which cast each tensor gets, and what that does to them. */

import { type FileMember, type Inputs, type Skipped, skippedAmong } from "../inputs/inputs.js";
import type { HeldTensor } from "../inputs/open-tensors.js";
import type { Measured } from "../measure/members.js";
import { measureMembers } from "../measure/members.js";
import type { Cast } from "../numerics/casts.js";
import { FP32 } from "../numerics/formats.js";
import { keepsInf, round } from "../numerics/rounder.js";
import { addSquares, emptySum, normRatio } from "../numerics/square-sum.js";
import { planFor } from "../report/advice/choice.js";
import { type Judging, withRole } from "../report/assemble.js";
import { constantKind } from "../report/constants.js";
import { situationOf } from "../report/situation.js";
import { groupBy, sumOf } from "../support/collections.js";
import type { Warning } from "../support/errors.js";
import { grouped, listed, listedNames, printable, quoted } from "../support/text.js";

/** What a tensor is cast to, and what the scan found that this does to it. */
export interface Choice {
  cast: Cast;
  measured: Measured;
}

export type Choices = Map<HeldTensor, Choice>;

/** Measures each tensor under its own cast alone. */
export async function measureChoices(
  inputs: Inputs,
  casts: Map<HeldTensor, Cast>,
  threads: number | undefined,
): Promise<Choices> {
  const choices: Choices = new Map();
  for (const group of groupBy(casts, ([, { id }]) => id).values()) {
    const [[, cast]] = group;
    const tensors = group.map(([tensor]) => tensor);
    const measurements = await measureMembers(inputs, { casts: [cast], scale: 1 }, threads, tensors);
    for (const [index, measured] of measurements.tensors.entries()) choices.set(tensors[index], { cast, measured });
  }
  return choices;
}

/** A file has nowhere to keep a loss scale, so this is the plan without one. */
export function planAtScaleOne(
  measurements: Measured[],
  casts: Cast[],
  { roles, budget }: Judging,
  allows: (cast: Cast, measured: Measured) => boolean,
): (Cast | undefined)[] {
  const tensors = measurements.map((measured) => withRole(measured, roles));
  const situation = { ...situationOf({ tensors, skipped: [], casts, scale: 1, budget }), usableWindow: undefined };
  return tensors.map((tensor) => {
    const entry = planFor(
      tensor,
      casts.filter((cast) => allows(cast, tensor)),
      situation,
    );
    return casts.find(({ id }) => id === entry.cast);
  });
}

/** Null if any tensor overflows. */
export function pooledError(choices: Choices): number | null {
  const error = emptySum();
  const energy = emptySum();
  for (const { cast, measured } of choices.values()) {
    const l2 = measured.casts[cast.id].error?.l2;
    if (l2 === undefined) return null;
    addSquares(error, measured.rms * l2, measured.nonzero + measured.zeros);
    addSquares(energy, measured.rms, measured.nonzero + measured.zeros);
  }
  return normRatio(error, energy);
}

/** What the error does not show. `files` has each written tensor's file. */
export function conversionWarnings(choices: Choices, files: string[]): Warning[] {
  const all = [...choices.values()];
  const names = (some: typeof all): string => listedNames(some.map(({ measured }) => measured));
  const nonFinite = all.filter(({ measured }) => measured.nan + measured.inf > 0);
  const losingInf = all.filter(({ cast, measured }) => measured.inf > 0 && !cast.scaling && !keepsInf(cast));
  const scalingInf = all.filter(({ cast, measured }) => measured.inf > 0 && cast.scaling);
  const moments = all.filter(
    ({ cast, measured }) => measured.name.includes("exp_avg_sq") && measured.casts[cast.id].underflow > 0,
  );
  const constants = all.filter(
    ({ cast, measured }) => constantKind(measured.name) && measured.casts[cast.id].verdict !== "exact",
  );
  const constantKinds = [...new Set(constants.flatMap(({ measured }) => constantKind(measured.name) ?? []))];
  const turned = all.filter(
    ({ measured }) => measured.quantised?.startsWith("gpt-oss") && measured.name.endsWith("_proj"),
  );
  const tooSmall = all.filter(
    ({ cast, measured }) => cast.scaling && measured.dtype === "float64" && (measured.minAbs ?? 1) < FP32.minNormal,
  );
  const sources = [...new Set(files)];
  const isOneModel = new Set(sources.map((file) => file.replace(/\d+/g, ""))).size === 1;
  const messages = {
    "non-finite-input":
      nonFinite.length > 0 && `NaN or Inf is already in ${names(nonFinite)}. The error leaves those values out.`,
    "inf-not-kept":
      losingInf.length > 0 &&
      `${grouped(sumOf(losingInf, ({ measured }) => measured.inf))} Inf in ${names(losingInf)} become ` +
        `${Number.isNaN(round(Infinity, losingInf[0].cast)) ? "NaN" : "the largest value"}. If that is a mask, keep it as stored with --exclude.`,
    "inf-under-scale":
      scalingInf.length > 0 &&
      `Inf in ${names(scalingInf)} is written as Inf, but a real kernel would make NaN of all that shares its scale. If that is a mask, keep it as stored with --exclude.`,
    "second-moment-underflow":
      moments.length > 0 &&
      `some of Adam's second moments become zero, in ${names(moments)}. Keep optimizer state as stored with --exclude, or use --to auto.`,
    "keep-constant-wide":
      constants.length > 0 &&
      `the cast rounds ${listed(constantKinds)}, in ${names(constants)}. A small error in those is not a small error in the model. Keep them as stored with --exclude, or use --to auto.`,
    "axes-as-stored":
      turned.length > 0 &&
      `${names(turned)} keeps its stored axes, (experts, out, in). Transformers wants the last two swapped in a plain tensor of that name.`,
    "below-float32":
      tooSmall.length > 0 &&
      `${names(tooSmall)} has values below the range of float32, in which a scaled cast is written. They lose more than the error shows.`,
    "files-merged":
      !isOneModel &&
      `the tensors of ${listed(sources, 4)} all go into the one output. For only some, name their files.`,
  };
  return Object.entries(messages).flatMap(([code, message]) => (message ? { file: null, code, message } : []));
}

/** Weights that could not be read are missing from the output, or are in it uncast. Only the filters excuse the second. */
export function unreadWarnings(selected: FileMember[], notCarried: Skipped[]): Warning[] {
  const dropped = notCarried.filter(({ code }) => code === "unread");
  const droppedNames = new Set(dropped.map(({ name }) => name));
  const copied = skippedAmong(selected).filter(({ name, code }) => code === "unread" && !droppedNames.has(name));
  const describe = (some: Skipped[]): string =>
    listed(some.map(({ name, reason }) => `${quoted(name)} (${printable(reason)})`));
  const warnings: Warning[] = [];
  if (dropped.length > 0) {
    const message = `the output lacks data that could not be read: ${describe(dropped)}.`;
    warnings.push({ file: null, code: "unread-not-carried", message });
  }
  if (copied.length > 0) {
    const message = `data that could not be read is copied as stored, and not cast: ${describe(copied)}.`;
    warnings.push({ file: null, code: "unread-not-cast", message });
  }
  return warnings;
}
