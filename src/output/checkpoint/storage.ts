/** Which of a model's tensors a checkpoint holds, the type that it runs in, and how what is not packed is stored. */

import type { FileEntry, Skipped } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { constantKind } from "../../model/constants.js";
import { savedNames } from "../../model/files.js";
import { HEAD, layerOf, templateOf } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { greatest, groupBy, sumOf } from "../../support/collections.js";
import { BFLOAT16, type Dtype, FLOAT32, parseDtype } from "../../tensor/dtypes.js";
import { countOf } from "../../tensor/values.js";
import { SAFETENSORS, safetensorsLayout } from "../tensor-files/containers.js";
import { isCastable, layOut, type Placed } from "../tensor-files/layout.js";
import { type Model, tiesHead } from "./model.js";
import { isBlockFormat, schemesOf, storedAs, type Written } from "./packing.js";

export type Casts = Map<HeldTensor, Cast>;

const MODEL_DTYPES = [FLOAT32, parseDtype("float16"), BFLOAT16];

export function valuesIn(tensors: readonly HeldTensor[]): number {
  return sumOf(tensors, ({ values }) => countOf(values));
}

/** The type that the model must run in, if its casts or its config say. */
export function requiredDtype({ config }: Model, casts: Iterable<Cast> = []): Dtype | undefined {
  const schemes = schemesOf(casts);
  // With several schemes, the library unpacks NVFP4 and the MX formats to BF16, whatever the model's type.
  if (schemes.length > 1 && schemes.some(isBlockFormat)) return BFLOAT16;
  return MODEL_DTYPES.find(({ name }) => name === (config.dtype ?? config.torch_dtype));
}

/** The type that most of the values have. */
export function usualDtype(tensors: readonly HeldTensor[]): Dtype {
  return greatest(MODEL_DTYPES, ({ name }) => valuesIn(tensors.filter(({ values }) => values.dtype.name === name)));
}

/** A lone number is a setting, such as a mask's fill or a temperature, and narrowing it saves nothing. */
export function staysWide({ name, values }: HeldTensor): boolean {
  return constantKind(name) !== undefined || countOf(values) <= 1;
}

/** Whether a tensor that is not packed goes into 16 bits. */
export function takes16Bits(tensor: HeldTensor): boolean {
  return isCastable(tensor) && tensor.values.dtype.bytes > 2 && !staysWide(tensor);
}

/** Whether transformers takes this tensor from the one that it is tied to. */
function isRetied(model: Model, tensor: Placed): boolean {
  const { tied = [], prefix } = model.architecture ?? {};
  if (model.config.tie_word_embeddings === true && layerOf(tensor) === HEAD) return true;
  return tiesHead(model) && tied.includes(templateOf(layerOf(tensor), prefix));
}

/** As `save_pretrained` does, it leaves out the names that will be tied again. One of a tensor's names always stays. */
export function layOutModel(model: Model, entries: FileEntry[]): { placed: Placed[]; notCarried: Skipped[] } {
  // The scales and settings of an earlier quantisation go with it.
  const current = entries.filter(({ skip }) => skip?.code !== "quantisation");
  const { placed, notCarried } = layOut(current, SAFETENSORS, model.folder);
  const namesOf = groupBy(placed, ({ source }) => source.name);
  const isSpare = (entry: Placed): boolean =>
    isRetied(model, entry) && (namesOf.get(entry.source.name) ?? []).some((other) => !isRetied(model, other));
  return { placed: placed.filter((entry) => !isSpare(entry)), notCarried };
}

export type Shard = ReturnType<typeof safetensorsLayout> & { name: string; entries: Written[] };

/** Each file of the input becomes one shard, so that a layer's codes and scales stay together. */
export function shardsOf(all: Written[], metadata: Iterable<[string, string]> = []): Shard[] {
  const groups = [...groupBy(all, ({ source }) => source.file).values()];
  const names = savedNames(groups.length);
  return groups.map((entries, index) => {
    const layout = safetensorsLayout(entries.flatMap(storedAs), new Map([...metadata, ["format", "pt"]]));
    return { name: names[index], entries, ...layout };
  });
}
