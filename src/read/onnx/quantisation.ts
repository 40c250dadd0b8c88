/** Which narrow tensors are codes that stand for floats. Only the nodes that use them can tell. */

import { CODES_IN, isOnnxZeroPoint } from "../../model/quantised.js";
import { product } from "../../tensor/shape.js";
import type { Tensor } from "./tensors.js";

export interface Node {
  type: string;
  domain: string;
  inputs: string[];
  outputs: string[];
  /** The type that a Cast gives. */
  castsTo?: string;
}

/** The operators that take codes in one place. */
const CODES_AT = new Map([
  ["DequantizeLinear", 0],
  ["GatherBlockQuantized", 0],
  ["MatMulNBits", 1],
  ["MatMulBnb4", 1],
  ["MatMulFpQ4", 1],
]);
/** These take codes in several, each with its zero point: QLinearConv, QAttention, MatMulInteger, DynamicQuantizeLSTM. */
const TAKES_CODES = /^Q[A-Z]|Integer|.Quantize[^d]|Dequantize/;
/** These hand on some of their first input's values unchanged. */
const MOVES = /^(Identity|Transpose|Reshape|Flatten|Squeeze|Unsqueeze|Gather|Slice|Split|Expand|Concat)$/;
const CODE_TYPES = /^(u?int(2|4|8|16|32)|float[48]_e[2-5].*)$/;

export class Quantisation {
  /** The operator that decodes each name. */
  private readonly users = new Map<string, string>();
  /** The names that each output is moved from. */
  private readonly origins = new Map<string, string[]>();

  /** Nodes come in topological order, so what leads to this one is known. */
  see({ type, inputs, outputs, castsTo }: Node): void {
    const place = CODES_AT.get(type);
    if (place !== undefined) this.mark(inputs.slice(place, place + 1), type);
    else if (TAKES_CODES.test(type) || castsTo?.includes("float")) this.mark(inputs, type);
    else if (MOVES.test(type))
      for (const output of outputs) this.origins.set(output, type === "Concat" ? inputs : inputs.slice(0, 1));
  }

  private mark(names: string[], type: string): void {
    const waiting = [...names];
    for (let name = waiting.pop(); name !== undefined; name = waiting.pop()) {
      if (this.users.has(name)) continue;
      this.users.set(name, type);
      for (const origin of this.origins.get(name) ?? []) waiting.push(origin);
    }
  }

  /** The operator that takes the tensor as codes, if one does. */
  userOf({ name, typeName, shape }: Tensor): string | undefined {
    const user = this.users.get(name);
    if (user === undefined || !CODE_TYPES.test(typeName)) return undefined;
    if (CODES_AT.has(user)) return user;
    // Masks, indices and sizes are cast to floats too.
    if (user === "Cast")
      return shape.length > 1 && (typeName === "int8" || CODES_IN.onnx.test(name)) ? user : undefined;
    return product(shape) > 1 && !isOnnxZeroPoint(name) ? user : undefined;
  }
}
