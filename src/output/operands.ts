/** What `matmul` and `texture` say of their operands, and save of their results. */
import { extname } from "node:path";
import type { Holder, Operand } from "../inputs/open-tensors.js";
import { InputError } from "../support/errors.js";
import { printable, shapeText } from "../support/text.js";
import { checkOutputs, writeWhole } from "./atomic.js";
import { NPZ, type OutputTensor } from "./tensor-files/containers.js";

export function operandText({ name, shape }: Operand): string {
  return `${printable(name)} ${shapeText(shape)}`;
}

export function checkSave(path: string | undefined, holder: Holder): void {
  if (path === undefined) return;
  if (extname(path).toLowerCase() !== ".npz")
    throw new InputError(`--save writes an NPZ file, and ${printable(path)} does not end in .npz.`);
  const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
  checkOutputs([path], inputPaths);
}

export function save(path: string, tensors: OutputTensor[]): Promise<void> {
  return writeWhole([{ path, content: (write) => write(NPZ.chunks(tensors, new Map())) }]);
}
