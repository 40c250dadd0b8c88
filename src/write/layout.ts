/** Which of an input's members go into a converted file, and which cannot. */
import { InputError } from "../errors.js";
import type { Skipped } from "../measure/members.js";
import { type HeldTensor, isTensor } from "../read/held.js";
import type { FileMember } from "../read/inputs.js";
import { checkLimit, LIMITS } from "../read/limits.js";
import { counted, listed, printable, quoted } from "../text.js";
import type { Container } from "./containers.js";

export interface Placed {
  name: string;
  /** For an alias, the member that it is tied to. */
  member: HeldTensor;
}

/** None of the containers can tie tensors, so an alias is written as a copy: a loader then finds every name. */
function copiesFor({ file, name, aliasOf }: FileMember, placed: Map<string, Placed>): Placed[] {
  if (aliasOf === undefined) return [];
  const original = placed.get(aliasOf);
  const originals = original
    ? [original]
    : [...placed.values()].filter((earlier) => earlier.name.startsWith(`${aliasOf}.`));
  return originals
    .filter(({ member }) => member.file === file)
    .map((earlier) => ({ ...earlier, name: name + earlier.name.slice(aliasOf.length) }));
}

export function layOut(
  members: FileMember[],
  container: Container,
  output: string,
): { placed: Placed[]; notCarried: Skipped[] } {
  const placed = new Map<string, Placed>();
  const notCarried: Skipped[] = [];
  for (const member of members) {
    const { file, name, values, skip } = member;
    const isCast = isTensor(member) && member.values.dtype.kind !== "complex";
    const fits = values && (isCast || container.holds(values.dtype));
    const additions =
      container.single && !isTensor(member)
        ? []
        : fits
          ? [{ name, member: member as HeldTensor }]
          : copiesFor(member, placed);
    if (additions.length === 0) notCarried.push({ file, name, reason: skip ?? values?.dtype.name ?? "no values" });
    for (const addition of additions) {
      const earlier = placed.get(addition.name);
      if (earlier) {
        throw new InputError(
          `${quoted(addition.name)} is in both ${printable(earlier.member.file)} and ${printable(file)}, and one file cannot hold a name twice.\nCast them one at a time.`,
        );
      }
      checkLimit(printable(output), LIMITS.tensors, placed.set(addition.name, addition).size);
    }
  }
  if (container.single && placed.size > 1) {
    throw new InputError(
      `${printable(output)} can hold one tensor, and there are ${counted(placed.size, "tensor")}: ${listed([...placed.keys()].map(quoted))}.\n` +
        "Write .safetensors or .npz, or pick one as FILE::NAME.",
    );
  }
  return { placed: [...placed.values()], notCarried };
}
