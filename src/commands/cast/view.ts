/** What is said of a conversion. */

import { constantKind } from "../../model/constants.js";
import { castLabel, parseCast } from "../../numerics/casts.js";
import { firstRows, type Listing, type View } from "../../output/view.js";
import { groupBy, sumOf } from "../../support/collections.js";
import {
  byteSize,
  counted,
  figure,
  grouped,
  listed,
  listedNames,
  listedWithReasons,
  overflowText,
  percent,
  printable,
  quoted,
} from "../../support/text.js";
import type { EngineSupport, Obstacle } from "./checkpoint/engines.js";
import type { CastResult } from "./conversion.js";

const OBSTACLES: Record<Obstacle["code"], (cast: string, layer: string) => string> = {
  scheme: (cast) => `no kernel is known for ${cast}`,
  "expert-scheme": (cast) => `no kernel is known for experts in ${cast}`,
  shape: (cast, layer) => `the shape of ${layer} does not suit the kernel for ${cast}`,
  fused: (_, layer) => `${layer} is fused with a layer in another cast`,
};

function noteOn(alike: EngineSupport[]): string {
  const [{ obstacle, quantisesActivations }] = alike;
  const names = alike.map(({ name, version }) => `${name} ${version}`).join(" and ");
  const engines = `${names} (read, not run)`;
  if (obstacle)
    return `Not for ${engines}: ${OBSTACLES[obstacle.code](castLabel(obstacle.cast), quoted(obstacle.layer))}.`;
  const casts = listed(quantisesActivations.map((id) => castLabel(id)));
  const activations = casts
    ? `On Blackwell, activations are quantised too under ${casts}`
    : "Activations stay in 16 bits";
  return `The packing suits ${engines}. ${activations}.`;
}

/** Engines that agree share a line. */
export function engineNotes(engines: EngineSupport[]): string[] {
  const answerOf = ({ obstacle, quantisesActivations }: EngineSupport): string =>
    JSON.stringify([obstacle, quantisesActivations]);
  return [...groupBy(engines, answerOf).values()].map(noteOn);
}

function refusalOf({ output, tensors }: CastResult, most: number): View {
  const overflowing = tensors.filter(({ verdict }) => verdict === "overflow");
  const id = overflowing[0]?.cast;
  const rows = firstRows(overflowing, most, ({ name, overflow = 0, firstOverflow }) => [
    printable(name),
    overflowText(overflow, firstOverflow),
  ]);
  return {
    title: printable(output),
    facts: "not written",
    tone: "bad",
    headline: id
      ? `${castLabel(id)} would overflow to Inf or NaN in ${counted(overflowing.length, "tensor")}.`
      : "A scaled value would become Inf in float32, the type that it is written in.",
    details: id ? [`Clamp them with --to ${id}:saturate, or let --to auto keep those tensors wider.`] : [],
    listings: [{ headings: ["Tensor", "Overflow"], ...rows }],
    notes: [],
  };
}

function castsListing({ tensors, checkpoint }: CastResult): Listing {
  const groups = groupBy(tensors, ({ cast, writtenDtype }) => `${cast}/${writtenDtype}`);
  const body = [...groups.values()].map((group) => {
    const [{ cast, writtenDtype }] = group;
    const sum = (field: "writtenBytes" | "overflow" | "underflow"): number =>
      sumOf(group, (tensor) => tensor[field] ?? 0);
    const worst = group.reduce((largest, { error }) => Math.max(largest, error?.l2 ?? 0), 0);
    const counts = [byteSize(sum("writtenBytes")), grouped(sum("overflow")), grouped(sum("underflow"))];
    return [cast ? castLabel(cast) : "as stored", writtenDtype, grouped(group.length), ...counts, figure(worst)];
  });
  const whole = [["Cast", "Written as", "Tensors", "Size", "Clamped", "Underflow", "Worst L2 error"], ...body];
  // The type that packed codes lie in says nothing of them.
  const [headings, ...rows] = checkpoint ? whole.map((row) => row.toSpliced(1, 1)) : whole;
  return { headings, rows };
}

/** What the user must know before they use it. */
function cautionsOf({ tensors, checkpoint }: CastResult): string[] {
  const degraded = tensors.filter(({ verdict }) => verdict === "degraded");
  const cautions: string[] = [];
  if (checkpoint?.verified === false)
    cautions.push("It is not known to load: compare its outputs with the original's before you use it.");
  if (checkpoint && checkpoint.dtype !== checkpoint.sourceDtype)
    cautions.push(`It now runs in ${checkpoint.dtype}, as config.json says. Give it floating inputs of that type.`);
  if (degraded.length > 0) cautions.push(`Degraded: ${listedNames(degraded)}. A scan shows why.`);
  return cautions;
}

function storageNotes({ tensors, unrecordedDtypes }: CastResult): string[] {
  const ids = new Set(tensors.flatMap(({ cast, writtenDtype }) => (cast && writtenDtype === "float32" ? cast : [])));
  const widened = [...ids].map((id) => parseCast(id)).filter(({ name }) => name !== "fp32");
  const notes: string[] = [];
  if (widened.length > 0) {
    const labels = listed(widened.map(({ id }) => castLabel(id)));
    notes.push(`${labels} has no storage type, so it is written as float32 holding the rounded values.`);
  }
  if (widened.some(({ scaling }) => scaling))
    notes.push("To pack a model's codes and scales, write a folder: -o NAME/.");
  for (const dtype of unrecordedDtypes)
    notes.push(`The file cannot say that it holds ${dtype}: view it as that type, or scan it with --dtype ${dtype}.`);
  return notes;
}

function notesOf({ tensors, notCarried, checkpoint }: CastResult, most: number): string[] {
  const { copied = [], engines = [] } = checkpoint ?? {};
  const aliases = tensors.filter(({ aliasOf }) => aliasOf !== undefined);
  const constants = tensors.filter(({ name, cast }) => cast === null && constantKind(name));
  const notes = engineNotes(engines);
  if (copied.length > 0) notes.push(`Copied: ${listed(copied.map(printable), most)}.`);
  if (constants.length > 0) notes.push(`Constants stay as stored: ${listedNames(constants)}.`);
  if (aliases.length > 0) notes.push(`Tied tensors are written as copies: ${listedNames(aliases)}.`);
  if (notCarried.length > 0) notes.push(`Not carried over: ${listedWithReasons(notCarried, most)}.`);
  return notes;
}

export function viewOf(result: CastResult, most: number): View {
  if (!result.written) return refusalOf(result, most);
  const { output, tensors, storedBytes, writtenBytes, l2Error, checkpoint } = result;
  const saved = storedBytes - writtenBytes;
  const size =
    saved < 0
      ? `Saved no bytes: ${byteSize(-saved)} more than the ${byteSize(storedBytes)} stored`
      : `Saved ${byteSize(saved)} of ${byteSize(storedBytes)} (${percent(saved / storedBytes)})`;
  const packed = checkpoint?.packed
    ? `, ${counted(checkpoint.packed, "linear layer")} packed as compressed-tensors`
    : "";
  return {
    title: printable(output),
    facts: `${counted(tensors.length, "tensor")}, ${byteSize(writtenBytes)}${packed}`,
    tone: tensors.some(({ verdict }) => verdict === "degraded") ? "warning" : "good",
    headline: `${size}, at an L2 error of ${figure(l2Error)}${tensors.every(({ cast }) => cast) ? "" : " in what was cast"}.`,
    details: [...cautionsOf(result), ...storageNotes(result)],
    listings: [castsListing(result)],
    notes: notesOf(result, most / 2),
  };
}
