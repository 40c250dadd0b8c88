/** A checkpoint as training leaves it: its tensors and lone settings, by name. */

import type { Scalar } from "../../read/reader.js";
import { listed, printable } from "../../support/text.js";
import { countOf, readNumbers } from "../../tensor/values.js";
import type { Filter } from "../filter.js";
import { type FileEntry, Inputs, type ReadOptions } from "../inputs.js";
import { type HeldTensor, type Holder, isTensor } from "../open-tensors.js";

export interface Search {
  holder: Holder;
  reading: ReadOptions;
  filter: Filter;
}

export class Checkpoint {
  private readonly byName: Map<string, FileEntry>;

  constructor(
    readonly paths: string[],
    readonly entries: readonly FileEntry[],
    readonly notes: ReadonlyMap<string, Scalar>,
  ) {
    this.byName = new Map(entries.map((entry) => [entry.name, entry]));
  }

  get label(): string {
    return listed(this.paths.map(printable));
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

export async function readCheckpoint(paths: string[], { holder, reading }: Search): Promise<Checkpoint> {
  const notes = new Map<string, Scalar>();
  const inputs = await Inputs.find(paths, { ...reading, note: (name, value) => notes.set(name, value) });
  return new Checkpoint(paths, await holder.entriesOf(inputs), notes);
}
