import type { Scalar } from "../../read/reader.js";
import { countOf, readNumbers } from "../../tensor/values.js";
import type { FileEntry } from "../inputs.js";
import { type HeldTensor, isTensor } from "../open-tensors.js";

/** A checkpoint's tensors and lone settings, by name. */
export class Contents {
  private readonly byName: Map<string, FileEntry>;

  constructor(
    readonly entries: readonly FileEntry[],
    readonly notes: ReadonlyMap<string, Scalar>,
  ) {
    this.byName = new Map(entries.map((entry) => [entry.name, entry]));
  }

  has(name: string): boolean {
    return this.notes.has(name) || this.byName.has(name);
  }

  tensor(name: string): HeldTensor | undefined {
    const entry = this.byName.get(name);
    return entry && isTensor(entry) ? entry : undefined;
  }

  number(name: string): number | undefined {
    const noted = this.notes.get(name);
    if (typeof noted === "number") return noted;
    const values = this.byName.get(name)?.values;
    return values && countOf(values) === 1 ? readNumbers(values, 0, new Float64Array(1))[0] : undefined;
  }

  matching(pattern: RegExp): RegExpExecArray[] {
    return this.entries.map(({ name }) => pattern.exec(name)).filter((match) => match !== null);
  }
}
