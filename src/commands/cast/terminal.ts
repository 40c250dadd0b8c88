/** The `cast` command in the terminal. */

import { constantKind } from "../../model/constants.js";
import { castLabel, parseCast } from "../../numerics/casts.js";
import { headline, INDENT, type Style, sections, table, titled, wrapped } from "../../output/terminal/layout.js";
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
import { engineNotes } from "./engines-text.js";
import type { CastResult } from "./result.js";

const MOST_LISTED = 10;
const MOST_NAMED = 5;

type Written = CastResult["tensors"];

function refusalLines({ output, tensors }: CastResult, { width, paint, all }: Style): string[] {
  const overflowing = tensors.filter(({ verdict }) => verdict === "overflow");
  const lead = `Nothing was written to ${printable(output)}:`;
  if (overflowing.length === 0)
    return wrapped(`${lead} a scaled value would become Inf in float32, the type that it is written in.`, width, "");
  const places = overflowing
    .slice(0, all ? Infinity : MOST_LISTED)
    .flatMap(({ name, overflow = 0, firstOverflow }) =>
      wrapped(`${quoted(name)}: ${overflowText(overflow, firstOverflow)}`, width, INDENT, INDENT + INDENT),
    );
  const id = overflowing[0].cast ?? "";
  const fault = `${lead} ${castLabel(id)} would overflow to Inf or NaN in ${counted(overflowing.length, "tensor")}.`;
  const rest = all ? 0 : overflowing.length - MOST_LISTED;
  return [
    ...wrapped(fault, width, "").map(paint.red),
    ...places,
    ...(rest > 0 ? [`${INDENT}${grouped(rest)} more with --all.`] : []),
    ...wrapped(`Clamp them with --to ${id}:saturate, or let --to auto keep those tensors wider.`, width, ""),
  ];
}

function groupRows(tensors: Written): string[][] {
  const groups = groupBy(tensors, ({ cast, writtenDtype }) => `${cast}/${writtenDtype}`);
  return [...groups.values()].map((group) => {
    const [{ cast, writtenDtype }] = group;
    const sum = (field: "writtenBytes" | "overflow" | "underflow"): number =>
      sumOf(group, (tensor) => tensor[field] ?? 0);
    const worst = group.reduce((largest, { error }) => Math.max(largest, error?.l2 ?? 0), 0);
    return [
      cast ? castLabel(cast) : "as stored",
      writtenDtype,
      grouped(group.length),
      byteSize(sum("writtenBytes")),
      grouped(sum("overflow")),
      grouped(sum("underflow")),
      figure(worst),
    ];
  });
}

function groupTable({ tensors, checkpoint }: CastResult, style: Style): string[] {
  const rows = [
    ["Cast", "Written as", "Tensors", "Size", "Clamped", "Underflow", "Worst L2 error"],
    ...groupRows(tensors),
  ];
  // The type that packed codes lie in says nothing of them.
  const [head, ...body] = checkpoint ? rows.map((row) => row.toSpliced(1, 1)) : rows;
  return table(head, body, style);
}

function checkpointNotes({ checkpoint }: CastResult, most: number): string[] {
  const { packed = 0, copied = [], engines = [] } = checkpoint ?? {};
  const notes: string[] = [];
  if (packed > 0) {
    notes.push(`A compressed-tensors checkpoint, with ${counted(packed, "linear layer")} packed.`);
  }
  notes.push(...engineNotes(engines));
  if (checkpoint?.verified === false)
    notes.push("It is not known to load: compare its outputs with the original's before you use it.");
  if (checkpoint && checkpoint.dtype !== checkpoint.sourceDtype)
    notes.push(`It now runs in ${checkpoint.dtype}, as config.json says. Give it floating inputs of that type.`);
  if (copied.length > 0) notes.push(`Copied: ${listed(copied.map(printable), most)}.`);
  return notes;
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

function notesOf(result: CastResult, most: number): string[] {
  const { tensors, notCarried } = result;
  const degraded = tensors.filter(({ verdict }) => verdict === "degraded");
  const aliases = tensors.filter(({ aliasOf }) => aliasOf !== undefined);
  const constants = tensors.filter(({ name, cast }) => cast === null && constantKind(name));
  const notes = checkpointNotes(result, most);
  if (constants.length > 0) notes.push(`Constants stay as stored: ${listedNames(constants)}.`);
  if (degraded.length > 0) notes.push(`Degraded: ${listedNames(degraded)}. A scan shows why.`);
  notes.push(...storageNotes(result));
  if (aliases.length > 0) notes.push(`Tied tensors are written as copies: ${listedNames(aliases)}.`);
  if (notCarried.length > 0) notes.push(`Not carried over: ${listedWithReasons(notCarried, most)}.`);
  return notes;
}

export function renderCast(result: CastResult, style: Style): Iterable<string> {
  if (!result.written) return sections(refusalLines(result, style));
  const { output, tensors, storedBytes, writtenBytes, l2Error } = result;
  const saved = storedBytes - writtenBytes;
  const size =
    saved < 0
      ? `Saved no bytes: ${byteSize(-saved)} more than the ${byteSize(storedBytes)} stored`
      : `Saved ${byteSize(saved)} of ${byteSize(storedBytes)} (${percent(saved / storedBytes)})`;
  return sections(
    titled(printable(output), `${counted(tensors.length, "tensor")}, ${byteSize(writtenBytes)}`, style),
    groupTable(result, style),
    notesOf(result, style.all ? Infinity : MOST_NAMED).flatMap((note) => wrapped(note, style.width, `${INDENT}- `)),
    headline(
      `${size}, at an L2 error of ${figure(l2Error)}${tensors.every(({ cast }) => cast) ? "" : " in what was cast"}.`,
      tensors.some(({ verdict }) => verdict === "degraded") ? "warning" : "good",
      style,
    ),
  );
}
