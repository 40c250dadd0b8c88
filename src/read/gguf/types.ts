/** GGML's tensor types, by the number that a file gives them. */

import { BLOCKS, type Block, type BlockScheme } from "../../tensor/coded.js";
import { type Dtype, findDtype } from "../../tensor/dtypes.js";

/** A type with neither `dtype` nor `scheme` is one that we can place but not decode. */
export interface TensorType {
  name: string;
  dtype?: Dtype;
  scheme?: BlockScheme;
}

function plain(name: string): TensorType & Block {
  const dtype = findDtype("safetensors", name) as Dtype;
  return { name, dtype, length: 1, bytes: dtype.bytes };
}

const coded = (scheme: BlockScheme): TensorType & Block => ({ name: scheme, scheme, ...BLOCKS[scheme] });
const undecoded = (name: string, length: number, bytes: number): TensorType & Block => ({ name, length, bytes });

export const TENSOR_TYPES: Record<number, (TensorType & Block) | undefined> = {
  0: plain("F32"),
  1: plain("F16"),
  2: coded("Q4_0"),
  3: coded("Q4_1"),
  6: coded("Q5_0"),
  7: coded("Q5_1"),
  8: coded("Q8_0"),
  9: undecoded("Q8_1", 32, 36),
  10: coded("Q2_K"),
  11: coded("Q3_K"),
  12: coded("Q4_K"),
  13: coded("Q5_K"),
  14: coded("Q6_K"),
  15: undecoded("Q8_K", 256, 292),
  16: undecoded("IQ2_XXS", 256, 66),
  17: undecoded("IQ2_XS", 256, 74),
  18: undecoded("IQ3_XXS", 256, 98),
  19: undecoded("IQ1_S", 256, 50),
  20: undecoded("IQ4_NL", 32, 18),
  21: undecoded("IQ3_S", 256, 110),
  22: undecoded("IQ2_S", 256, 82),
  23: undecoded("IQ4_XS", 256, 136),
  24: plain("I8"),
  25: plain("I16"),
  26: plain("I32"),
  27: plain("I64"),
  28: plain("F64"),
  29: undecoded("IQ1_M", 256, 56),
  30: plain("BF16"),
  34: undecoded("TQ1_0", 256, 54),
  35: undecoded("TQ2_0", 256, 66),
  39: coded("MXFP4"),
  40: undecoded("NVFP4", 64, 36),
  41: undecoded("Q1_0", 128, 18),
};
