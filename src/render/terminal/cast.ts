/** The `cast` command in the terminal. */

import { castLabel, parseCast } from "../../numerics/casts.js";
import { groupBy, sumOf } from "../../support/collections.js";
import {
  byteSize,
  counted,
  figure,
  grouped,
  listed,
  listedNames,
  overflowText,
  percent,
  printable,
  quoted,
} from "../../support/text.js";
import type { CastResult } from "../../write/result.js";
import { headline, INDENT, type Style, sections, table, titled, wrapped } from "./layout.js";

const MOST_LISTED = 10;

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
  return [
    ...wrapped(
      `${lead} ${castLabel(id)} would overflow to Inf or NaN in ${counted(overflowing.length, "tensor")}.`,
      width,
      "",
    ).map(paint.red),
    ...places,
    ...(!all && overflowing.length > MOST_LISTED
      ? [`${INDENT}${grouped(overflowing.length - MOST_LISTED)} more with --all.`]
      : []),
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

function groupTable({ tensors, checkpoint }: CastResult, style: Style): ReturnType<typeof table> {
  const rows = [
    ["Cast", "Written as", "Tensors", "Size", "Clamped", "Underflow", "Worst L2 error"],
    ...groupRows(tensors),
  ];
  // The type that packed codes lie in says nothing of them.
  const [head, ...body] = checkpoint ? rows.map((row) => row.toSpliced(1, 1)) : rows;
  return table(head, body, style);
}

function notesOf({ tensors, unrecordedDtypes, notCarried, checkpoint }: CastResult, all: boolean): string[] {
  const asSingles = new Set(
    tensors.flatMap(({ cast, writtenDtype }) => (cast && writtenDtype === "float32" ? cast : [])),
  );
  const unpacked = [...asSingles].filter((id) => parseCast(id).name !== "fp32").map(castLabel);
  const degraded = tensors.filter(({ verdict }) => verdict === "degraded");
  const aliases = tensors.filter(({ aliasOf }) => aliasOf !== undefined);
  const left = notCarried.toSorted((a, b) => Number(a.reason === "not a tensor") - Number(b.reason === "not a tensor"));
  const notes = [
    checkpoint !== undefined &&
      checkpoint.packed > 0 &&
      `A compressed-tensors checkpoint, with ${counted(checkpoint.packed, "linear layer")} packed. Only weights are quantised: activations keep the model's type.`,
    checkpoint !== undefined &&
      checkpoint.copied.length > 0 &&
      `Copied: ${listed(checkpoint.copied.map(printable), all ? Infinity : 5)}.`,
    degraded.length > 0 && `Degraded: ${listedNames(degraded)}. A scan shows why.`,
    unpacked.length > 0 &&
      `${listed(unpacked)} has no storage type, so it is written as float32 holding the rounded values.`,
    [...asSingles].some((id) => parseCast(id).scaling) &&
      "To pack a model's codes and scales, write a folder: -o NAME/.",
    ...unrecordedDtypes.map(
      (dtype) => `The file cannot say that it holds ${dtype}: view it as that type, or scan it with --dtype ${dtype}.`,
    ),
    aliases.length > 0 && `Tied tensors are written as copies: ${listedNames(aliases)}.`,
    left.length > 0 &&
      `Not carried over: ${listed(
        left.map(({ name, reason }) => `${quoted(name)} (${printable(reason)})`),
        all ? Infinity : 5,
      )}.`,
  ];
  return notes.filter((note) => note !== false);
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
    notesOf(result, style.all).flatMap((note) => wrapped(note, style.width, `${INDENT}- `)),
    headline(
      `${size}, at an L2 error of ${figure(l2Error)}${tensors.every(({ cast }) => cast) ? "" : " in what was cast"}.`,
      tensors.some(({ verdict }) => verdict === "degraded") ? "warning" : "good",
      style,
    ),
  );
}
