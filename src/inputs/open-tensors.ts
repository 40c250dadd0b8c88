/** For commands that need several tensors at once, or one tensor twice. */

import { Held } from "../read/held.js";
import { InputError } from "../support/errors.js";
import { counted, listedNames, printable } from "../support/text.js";
import { countOf, type Values } from "../tensor/values.js";
import { type FileEntry, Inputs, type ReadOptions, skippedAmong } from "./inputs.js";
import { placeKey } from "./matching.js";

export type HeldTensor = FileEntry & { values: Values };

export function isTensor(entry: FileEntry): entry is HeldTensor {
  return entry.values !== undefined && entry.skip === undefined;
}

export type Named = HeldTensor & { original: HeldTensor };

/** A tied tensor has several names, of which another file may keep any. */
export function underEveryName(entries: readonly FileEntry[]): Named[] {
  const tensors = new Map(entries.filter(isTensor).map((tensor) => [placeKey(tensor), tensor]));
  return entries.flatMap(({ file, name, aliasOf }) => {
    const original = tensors.get(placeKey({ file, name: aliasOf ?? name }));
    return original ? { file, name, values: original.values, original } : [];
  });
}

/** Keeps the files of everything that it has read open. */
export class Holder extends Held {
  readonly inputs: Inputs[] = [];

  get warnings(): Inputs["warnings"] {
    return this.inputs.flatMap((inputs) => inputs.warnings);
  }

  async entriesOf(inputs: Inputs): Promise<FileEntry[]> {
    this.inputs.push(inputs);
    const entries: FileEntry[] = [];
    for await (const entry of inputs.entries()) entries.push(this.keep(entry));
    return entries;
  }

  /** The input's one real tensor. `purpose` says what it is for. */
  async oneTensor(path: string, purpose: string, options: ReadOptions): Promise<HeldTensor> {
    const inputs = await Inputs.find([path], options);
    const entries = await this.entriesOf(inputs);
    const tensors = entries.filter(isTensor);
    const [tensor] = tensors;
    if (tensors.length > 1) {
      throw new InputError(
        `${printable(path)} holds ${counted(tensors.length, "tensor")}, and ${purpose} is one: ${listedNames(tensors, 8)}.\n` +
          `Pick it as ${printable(`${tensor.file}::${tensor.name}`)}.`,
      );
    }
    if (!tensor || countOf(tensor.values) === 0) throw inputs.nothingToScan(skippedAmong(entries));
    if (tensor.values.dtype.kind === "complex")
      throw new InputError(`${printable(path)} is complex, and ${purpose} must be real.`);
    return tensor;
  }
}

export function holding<T>(use: (holder: Holder) => Promise<T>): Promise<T> {
  const holder = new Holder();
  return use(holder).finally(() => holder.letGo());
}

/** A tensor as a result describes it. */
export interface Operand {
  file: string;
  name: string;
  dtype: string;
  shape: number[];
}

export function operandOf({ file, name, values }: HeldTensor): Operand {
  return { file, name, dtype: values.dtype.name, shape: values.shape };
}
