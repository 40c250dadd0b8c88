import type { Operand } from "../../inputs/open-tensors.js";
import { printable, shapeText } from "../../support/text.js";

export function operandText({ name, shape }: Operand): string {
  return `${printable(name)} ${shapeText(shape)}`;
}
