import type { FileMember } from "../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../inputs/open-tensors.js";
import type { Scalar } from "../read/reader.js";
import { countOf, readNumbers } from "../tensor/values.js";

/** A checkpoint's tensors and lone settings, by name. */
export class Contents {
  private readonly byName: Map<string, FileMember>;

  constructor(
    readonly members: readonly FileMember[],
    readonly notes: ReadonlyMap<string, Scalar>,
  ) {
    this.byName = new Map(members.map((member) => [member.name, member]));
  }

  has(name: string): boolean {
    return this.notes.has(name) || this.byName.has(name);
  }

  tensor(name: string): HeldTensor | undefined {
    const member = this.byName.get(name);
    return member && isTensor(member) ? member : undefined;
  }

  number(name: string): number | undefined {
    const noted = this.notes.get(name);
    if (typeof noted === "number") return noted;
    const values = this.byName.get(name)?.values;
    return values && countOf(values) === 1 ? readNumbers(values, 0, new Float64Array(1))[0] : undefined;
  }

  matching(pattern: RegExp): RegExpExecArray[] {
    return this.members.map(({ name }) => pattern.exec(name)).filter((match) => match !== null);
  }
}
