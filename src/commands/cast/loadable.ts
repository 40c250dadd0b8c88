/** What would keep a checkpoint from loading as the model that it was. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { hasSwappedAxes } from "../../model/quantised.js";
import { castLabel } from "../../numerics/casts.js";
import type { LinearLayer } from "../../output/checkpoint/linear-layers.js";
import { unverified } from "../../output/checkpoint/loading.js";
import { groupSizeOf, holdsShape, isBlockFormat } from "../../output/checkpoint/packing.js";
import type { Casts } from "../../output/checkpoint/storage.js";
import { isPacked, type Written, writtenAs } from "../../output/checkpoint/written.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { byteSize, counted, listed, quoted } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import { countOf, hasCodes, quantisationOf } from "../../tensor/values.js";

export function refuseMixedSchemes(tensors: HeldTensor[], casts: Casts): void {
  const staying = tensors.find((tensor) => hasCodes(tensor.values) && !casts.has(tensor));
  if (!staying) return;
  throw new InputError(
    `${quoted(staying.name)} is stored as ${quantisationOf(staying.values)?.quantised}, and would stay so under a config that no longer says it.\n` +
      "Start from the model's unquantised weights.",
  );
}

export function refuseShortGroups(casts: Casts): void {
  const misfits = [...casts].filter(([{ values }, cast]) => !holdsShape(cast, values.shape));
  if (misfits.length === 0) return;
  const [[{ name, values }, cast]] = misfits;
  const more = misfits.length > 1 ? ` The same holds for ${counted(misfits.length - 1, "more tensor")}.` : "";
  const smaller = [128, 64, 32, 16].find((size) => misfits.every(([tensor]) => tensor.values.shape[1] % size === 0));
  const other = smaller && !isBlockFormat(cast) ? `:group-${smaller}` : "a cast with a scale for each row";
  throw new InputError(
    `${quoted(name)} has rows of ${values.shape[1]} values, and a checkpoint holds ${castLabel(cast.id)} only in whole groups of ${groupSizeOf(cast)}.${more}\n` +
      `Use ${other}, or keep such tensors as stored with --exclude.`,
  );
}

export function refuseSplitFusions(layers: LinearLayer[], casts: Casts): void {
  const schemeOf = ({ tensor }: LinearLayer): string | undefined => {
    const cast = casts.get(tensor);
    return cast?.scaling ? cast.id : undefined;
  };
  const mixed = [...groupBy(layers, ({ fused }) => fused)].filter(([, group]) => new Set(group.map(schemeOf)).size > 1);
  if (mixed.length === 0) return;
  throw unverified(
    `the layers ${listed(mixed.map(([name]) => quoted(name)))} differ in their casts, and an engine makes one matrix of them.`,
    "Give them one cast, or --exclude them all.",
  );
}

export function refuseSwappedAxes(casts: Casts): void {
  const swapped = [...casts.keys()].find(({ name, values }) => hasSwappedAxes(name, quantisationOf(values)?.quantised));
  if (!swapped) return;
  throw unverified(
    `${quoted(swapped.name)} is stored as (experts, out, in), and transformers reads a plain tensor of that name as (experts, in, out).`,
  );
}

export function refuseLargerThan16Bits(entries: Written[]): void {
  const packed = entries.filter(isPacked);
  const bytes = sumOf(packed.flatMap(writtenAs), denseBytes);
  const plain = 2 * sumOf(packed, ({ source }) => countOf(source.values));
  if (bytes <= plain) return;
  throw new InputError(
    `with their scales the packed layers would take ${byteSize(bytes)}, and in 16 bits they take ${byteSize(plain)}.\n` +
      "Use longer groups, or --to fp16.",
  );
}
