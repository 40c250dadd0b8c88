/** For commands that need several tensors at once, or one tensor twice. */

import { Held } from "../read/held.js";
import { InputError } from "../support/errors.js";
import { counted, listedNames, printable } from "../support/text.js";
import { countOf, type Values } from "../tensor/values.js";
import { type FileMember, Inputs, type ReadOptions, skippedAmong } from "./inputs.js";

export type HeldTensor = FileMember & { values: Values };

export function isTensor(member: FileMember): member is HeldTensor {
  return member.values !== undefined && member.skip === undefined;
}

/** Keeps the files of everything that it has read open. */
export class Holder {
  readonly inputs: Inputs[] = [];
  private readonly held = new Held();

  get warnings(): Inputs["warnings"] {
    return this.inputs.flatMap((inputs) => inputs.warnings);
  }

  async membersOf(inputs: Inputs): Promise<FileMember[]> {
    this.inputs.push(inputs);
    const members: FileMember[] = [];
    for await (const member of inputs.members()) {
      if (member.recorded)
        throw new InputError(
          `${printable(member.file)} is a recording, which has summaries and no values.\nOnly scan reads one.`,
        );
      members.push(this.held.keep(member));
    }
    return members;
  }

  /** The input's one real tensor. `purpose` says what it is for. */
  async oneTensor(path: string, purpose: string, options: ReadOptions): Promise<HeldTensor> {
    const inputs = await Inputs.find([path], options);
    const members = await this.membersOf(inputs);
    const tensors = members.filter(isTensor);
    const [tensor] = tensors;
    if (tensors.length > 1) {
      throw new InputError(
        `${printable(path)} holds ${counted(tensors.length, "tensor")}, and ${purpose} is one: ${listedNames(tensors, 8)}.\n` +
          `Pick it as ${printable(`${tensor.file}::${tensor.name}`)}.`,
      );
    }
    if (!tensor || countOf(tensor.values) === 0) throw inputs.nothingToScan(skippedAmong(members));
    if (tensor.values.dtype.kind === "complex")
      throw new InputError(`${printable(path)} is complex, and ${purpose} must be real.`);
    return tensor;
  }

  close(): void {
    this.held.letGo();
  }
}

export async function holding<T>(use: (holder: Holder) => Promise<T>): Promise<T> {
  const holder = new Holder();
  try {
    return await use(holder);
  } finally {
    holder.close();
  }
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
