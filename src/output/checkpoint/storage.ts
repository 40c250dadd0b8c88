/** The type that a checkpoint's model runs in, and how what is not packed is stored. */

import type { FileEntry } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { constantKind } from "../../model/constants.js";
import { type Cast, distinctById } from "../../numerics/casts.js";
import { greatest, groupBy, sumOf } from "../../support/collections.js";
import { BFLOAT16, type Dtype, FLOAT32 } from "../../tensor/dtypes.js";
import { countOf } from "../../tensor/values.js";
import { isCastable } from "../tensor-files/layout.js";
import { isRetied, type Model } from "./architecture.js";
import { dtypeNamed, isBlockFormat, isScaled } from "./packing.js";

export type Casts = Map<HeldTensor, Cast>;

const MODEL_DTYPES = [FLOAT32, dtypeNamed("float16"), BFLOAT16];

export function schemesOf(casts: Iterable<Cast>): Cast[] {
  return distinctById([...casts].filter(isScaled));
}

/** With several schemes, the library unpacks NVFP4 and the MX formats to BF16, whatever the model's type. */
function needsBf16(casts: Casts): boolean {
  const schemes = schemesOf(casts.values());
  return schemes.length > 1 && schemes.some(isBlockFormat);
}

/** The type that the model must run in, if its casts or its config say. */
export function requiredDtype({ config }: Model, casts: Casts): Dtype | undefined {
  if (needsBf16(casts)) return BFLOAT16;
  return MODEL_DTYPES.find(({ name }) => name === (config.dtype ?? config.torch_dtype));
}

/** The type that most of the values have. */
export function usualDtype(tensors: readonly HeldTensor[]): Dtype {
  const countIn = (dtype: Dtype): number =>
    sumOf(tensors, ({ values }) => (values.dtype.name === dtype.name ? countOf(values) : 0));
  return greatest(MODEL_DTYPES, countIn);
}

/** A lone number is a setting, such as a mask's fill or a temperature, and narrowing it saves nothing. */
export function staysWide({ name, values }: HeldTensor): boolean {
  return constantKind(name) !== undefined || countOf(values) <= 1;
}

/** Whether a tensor that is not packed goes into 16 bits. */
export function takes16Bits(tensor: HeldTensor): boolean {
  return isCastable(tensor) && tensor.values.dtype.bytes > 2 && !staysWide(tensor);
}

/** The names of tied tensors that a checkpoint leaves out, as `save_pretrained` does. One of each set stays. */
export function retiedNames(model: Model, entries: readonly FileEntry[]): Set<string> {
  const sets = [...groupBy(entries, ({ name, aliasOf }) => aliasOf ?? name).values()];
  const spare = sets.flatMap((set) => {
    const retied = set.filter((entry) => isRetied(model, entry));
    return retied.length < set.length ? retied : [];
  });
  return new Set(spare.map(({ name }) => name));
}
