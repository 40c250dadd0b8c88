/** One record for each generation of tensor cores. docs/hardware.md says which recording shows what. */
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";

export type OperandKind = "fp16" | "bf16" | "tf32" | "fp8";

/** A part of a model that no recording confirms. */
export type Unconfirmed = "tf32-group" | "fp8" | "promotion" | "lowest-exponent" | "epilogue";

/** How one kind of operand is added up. */
export interface Adder {
  /** How many products are added at once. */
  group: number;
  /** A group's terms are aligned to its largest exponent, and keep this many bits below it. */
  termBits: number;
  /** The fraction bits that a float32 accumulator keeps of a group's sum, if not all. */
  sumBits?: number;
  /** The group, where `wmma` has another than cuBLAS. */
  wmmaGroup?: number;
}

export interface Gpu {
  name: string;
  /** Other cards with the same tensor cores. */
  cards: string[];
  /** A kind that is missing here is missing from the GPU. */
  adders: Partial<Record<OperandKind, Adder>>;
  /** For each type of accumulator: no group is aligned to less. */
  lowestExponent: { fp32: number; fp16: number };
  /** What the recordings that the model reproduces are of. */
  recorded: "products" | "instructions";
  unconfirmed: Unconfirmed[];
}

const AMPERE = { fp16: { group: 8, termBits: 24 }, bf16: { group: 8, termBits: 24 }, tf32: { group: 4, termBits: 24 } };
const HOPPER_16_BITS = { fp16: { group: 16, termBits: 25 }, bf16: { group: 16, termBits: 25 } };

export const GPUS: readonly Gpu[] = [
  {
    name: "v100",
    cards: [],
    adders: { fp16: { group: 4, termBits: 23 } },
    // Its only operands are FP16, so no term is below float32's normal range.
    lowestExponent: { fp32: -126, fp16: -19 },
    recorded: "instructions",
    unconfirmed: ["lowest-exponent"],
  },
  {
    name: "a100",
    cards: ["a30", "a800"],
    adders: AMPERE,
    lowestExponent: { fp32: -132, fp16: -20 },
    recorded: "instructions",
    unconfirmed: ["lowest-exponent"],
  },
  {
    name: "ada",
    cards: ["l4", "l40", "l40s", "rtx4060", "rtx4070", "rtx4080", "rtx4090", "rtx6000ada"],
    adders: { ...AMPERE, fp8: { group: 16, termBits: 13, sumBits: 13 } },
    lowestExponent: { fp32: -132, fp16: -20 },
    recorded: "instructions",
    unconfirmed: ["lowest-exponent", "promotion", "epilogue"],
  },
  {
    name: "h100",
    cards: ["h200", "h800", "gh200"],
    adders: {
      ...HOPPER_16_BITS,
      tf32: { group: 8, termBits: 25, wmmaGroup: 4 },
      fp8: { group: 32, termBits: 13, sumBits: 13 },
    },
    lowestExponent: { fp32: -133, fp16: -21 },
    recorded: "products",
    unconfirmed: ["epilogue"],
  },
  {
    name: "b200",
    cards: ["b100", "gb200"],
    adders: { ...HOPPER_16_BITS, tf32: { group: 8, termBits: 25 }, fp8: { group: 32, termBits: 25 } },
    lowestExponent: { fp32: -133, fp16: -21 },
    recorded: "instructions",
    unconfirmed: ["lowest-exponent", "tf32-group", "fp8", "epilogue"],
  },
];

/** Reads a generation or a card, such as `ada` or `RTX 4090`. */
export function parseGpu(text: string): Gpu {
  const typed = text.toLowerCase().replace(/[\s_-]|nvidia|geforce|tesla/g, "");
  const gpu = GPUS.find(({ name, cards }) => name === typed || cards.includes(typed));
  if (gpu) return gpu;
  // The nearest name is no help: an A10 is not an A100, nor an RTX 5090 a 4090.
  const known = GPUS.map(({ name, cards }) => (cards.length > 0 ? `${name} (${cards.join(", ")})` : name));
  throw new InputError(
    `there is no tensor-core model of the GPU ${quoted(text)}.\nThe models are ${known.join(", ")}.`,
  );
}
