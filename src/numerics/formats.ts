import { powerOfTwo } from "./powers.js";

/**
 * Which codes are not numbers:
 * - `ieee`: the top exponent holds Inf and NaN.
 * - `fn`: no Inf; only the code of all ones is NaN.
 * - `fnuz`: no Inf and no negative zero, whose code is the one NaN; the bias is one higher.
 * - `none`: every code is a number.
 */
export type Specials = "ieee" | "fn" | "fnuz" | "none";

export interface Format {
  name: string;
  aliases: string[];
  exponentBits: number;
  fractionBits: number;
  specials: Specials;
  storageBits: number;
  /** Exponents of the smallest and the largest normal value. Below 2^minExponent the step stays the same. */
  minExponent: number;
  maxExponent: number;
  minSubnormal: number;
  minNormal: number;
  max: number;
  /** The L2 error within which rounding to nearest fits. For a float, that is its unit roundoff. */
  roundoff: number;
}

type Traits = Partial<Pick<Format, "aliases" | "specials" | "storageBits">>;

export function defineFormat(name: string, exponentBits: number, fractionBits: number, traits: Traits = {}): Format {
  const { aliases = [], specials = "ieee", storageBits = 1 + exponentBits + fractionBits } = traits;
  const bias = 2 ** (exponentBits - 1) - (specials === "fnuz" ? 0 : 1);
  const minExponent = 1 - bias;
  const maxExponent = 2 ** exponentBits - (specials === "ieee" ? 2 : 1) - bias;
  const largestSignificand = 2 - (specials === "fn" ? 2 : 1) * powerOfTwo(-fractionBits);
  return {
    name,
    aliases,
    exponentBits,
    fractionBits,
    specials,
    storageBits,
    minExponent,
    maxExponent,
    minSubnormal: powerOfTwo(minExponent - fractionBits),
    minNormal: powerOfTwo(minExponent),
    max: largestSignificand * powerOfTwo(maxExponent),
    roundoff: powerOfTwo(-fractionBits - 1),
  };
}

/** A symmetric integer is the evenly spaced bottom of a float's range, where a step is 1. None of it is subnormal. */
function defineInteger(bits: number): Format {
  const fractionBits = bits - 1;
  return {
    name: `int${bits}`,
    aliases: [],
    exponentBits: 0,
    fractionBits,
    specials: "none",
    storageBits: bits,
    minExponent: fractionBits,
    maxExponent: fractionBits - 1,
    minSubnormal: 1,
    minNormal: 1,
    max: powerOfTwo(fractionBits) - 1,
    // An integer has none of its own. This is that of the usual float of its width.
    roundoff: powerOfTwo(-bits / 2),
  };
}

export function isIntegerFormat({ exponentBits }: Format): boolean {
  return exponentBits === 0;
}

export const FP32 = defineFormat("fp32", 8, 23, { aliases: ["float32", "f32", "float", "single"] });
export const TF32 = defineFormat("tf32", 8, 10, { aliases: ["tensorfloat32", "tfloat32"], storageBits: 32 });
export const FP16 = defineFormat("fp16", 5, 10, { aliases: ["float16", "f16", "half"] });
export const BF16 = defineFormat("bf16", 8, 7, { aliases: ["bfloat16"] });
export const FP8_E4M3 = defineFormat("fp8-e4m3", 4, 3, {
  specials: "fn",
  aliases: ["float8-e4m3fn", "fp8-e4m3fn", "e4m3fn"],
});
export const FP8_E5M2 = defineFormat("fp8-e5m2", 5, 2, { aliases: ["float8-e5m2"] });
export const FP8_E4M3FNUZ = defineFormat("fp8-e4m3fnuz", 4, 3, {
  specials: "fnuz",
  aliases: ["float8-e4m3fnuz", "e4m3fnuz"],
});
export const FP8_E5M2FNUZ = defineFormat("fp8-e5m2fnuz", 5, 2, {
  specials: "fnuz",
  aliases: ["float8-e5m2fnuz", "e5m2fnuz"],
});
const FP6_E2M3 = defineFormat("fp6-e2m3", 2, 3, { specials: "none", aliases: ["float6-e2m3fn"] });
const FP6_E3M2 = defineFormat("fp6-e3m2", 3, 2, { specials: "none", aliases: ["float6-e3m2fn"] });
const FP4_E2M1 = defineFormat("fp4-e2m1", 2, 1, { specials: "none", aliases: ["float4-e2m1fn", "fp4"] });

export const FORMATS: readonly Format[] = [
  FP32,
  TF32,
  FP16,
  BF16,
  FP8_E4M3,
  FP8_E5M2,
  FP8_E4M3FNUZ,
  FP8_E5M2FNUZ,
  FP6_E2M3,
  FP6_E3M2,
  FP4_E2M1,
];

/** They always have a scale: for each row, unless the cast says otherwise. */
export const INTEGER_FORMATS: readonly Format[] = [defineInteger(8), defineInteger(4)];

/** Which values share a scale, and how it follows from their amax, their largest finite magnitude. */
export interface Scaling {
  /** The block. Infinity stands for all that there are. */
  rows: number;
  columns: number;
  /**
   * - `amax`: the amax becomes the format's largest value.
   * - `octave-down`: the power of two that puts the amax in the format's top octave, where it may be clamped.
   * - `octave-up`: the smallest power of two under which it is not clamped.
   */
  rule: "amax" | "octave-down" | "octave-up";
  /** What the scale is rounded to, as a multiple of a second scale for the whole tensor. Null if it is not rounded. */
  scaleFormat: Format | null;
  scaleBits: number;
}

/** A narrow element format that always has the same scaling. */
export interface BlockFormat {
  name: string;
  element: Format;
  scaling: Scaling;
}

export const PER_TENSOR: Scaling = {
  rows: Infinity,
  columns: Infinity,
  rule: "amax",
  scaleFormat: null,
  scaleBits: 32,
};
const MX: Scaling = { rows: 1, columns: 32, rule: "octave-down", scaleFormat: null, scaleBits: 8 };
const NV: Scaling = { rows: 1, columns: 16, rule: "amax", scaleFormat: FP8_E4M3, scaleBits: 8 };

export const BLOCK_FORMATS: readonly BlockFormat[] = [
  { name: "mxfp8", element: FP8_E4M3, scaling: MX },
  { name: "mxfp6", element: FP6_E2M3, scaling: MX },
  { name: "mxfp4", element: FP4_E2M1, scaling: MX },
  { name: "nvfp4", element: FP4_E2M1, scaling: NV },
];

/** The formats that have a name of their own, as `formats` lists them. */
export const FORMAT_NAMES = [...FORMATS, ...INTEGER_FORMATS, ...BLOCK_FORMATS].map(({ name }) => name);

/** The float format with this name or alias, in any letter case, with `-` or `_`. */
export function namedFormat(text: string): Format | undefined {
  const name = text.toLowerCase().replaceAll("_", "-");
  return FORMATS.find((format) => format.name === name || format.aliases.includes(name));
}
