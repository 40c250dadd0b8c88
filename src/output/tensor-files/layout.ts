/** Which of an input's entries go into a converted file, and which cannot. */

import type { FileEntry, Skipped } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { InputError } from "../../support/errors.js";
import { grouped, listed, printable, quoted } from "../../support/text.js";
import type { Container } from "./containers.js";

export interface Placed {
  name: string;
  /** For an alias, the tensor that it is tied to. */
  source: HeldTensor;
}

/** None of the containers can tie tensors, so an alias is written as a copy: a loader then finds every name. */
function copyFor({ file, name, aliasOf }: FileEntry, placed: Map<string, Placed>): Placed | undefined {
  const original = aliasOf === undefined ? undefined : placed.get(aliasOf);
  return original?.source.file === file ? { ...original, name } : undefined;
}

/** Complex values have no narrow type to go to, and E8M0 holds the scales of other tensors. */
export function isCastable(entry: FileEntry): entry is HeldTensor {
  return isTensor(entry) && entry.values.dtype.kind !== "complex" && entry.values.dtype.name !== "float8_e8m0fnu";
}

export function layOut(
  entries: FileEntry[],
  container: Container,
  output: string,
): { placed: Placed[]; notCarried: Skipped[] } {
  const placed = new Map<string, Placed>();
  const notCarried: Skipped[] = [];
  const names = new Set(entries.map(({ name }) => name));
  for (const entry of entries) {
    // It goes wherever its weight does.
    if (!entry.values && entry.partOf !== undefined && names.has(entry.partOf)) continue;
    const { file, name, values, skip } = entry;
    const fits = values && (isCastable(entry) || container.holds(values.dtype));
    const place = fits ? { name, source: entry as HeldTensor } : copyFor(entry, placed);
    if (!place || (container.single && skip)) {
      notCarried.push({ file, name, ...(skip ?? { reason: values?.dtype.name ?? "no values" }) });
      continue;
    }
    const earlier = placed.get(name);
    if (earlier) {
      throw new InputError(
        `${quoted(name)} is in both ${printable(earlier.source.file)} and ${printable(file)}, and one file cannot hold a name twice.\nCast them one at a time.`,
      );
    }
    placed.set(name, place);
  }
  if (container.single && placed.size > 1) {
    throw new InputError(
      `${printable(output)} can hold one tensor, and there are ${grouped(placed.size)}: ${listed([...placed.keys()].map(quoted))}.\n` +
        "Write .safetensors or .npz, or pick one as FILE::NAME.",
    );
  }
  return { placed: [...placed.values()], notCarried };
}
