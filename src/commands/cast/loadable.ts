/** What would keep a checkpoint from loading as the model that it was. */

import { type FileMember, skippedAmong } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import type { LinearLayer } from "../../plan/linear-layers.js";
import { unreadAmong } from "../../report/coverage.js";
import { groupBy } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, listed, listedNames, printable, quoted } from "../../support/text.js";
import { hasCodes, quantisationOf } from "../../tensor/values.js";
import { groupSizeOf, holdsShape, isBlockFormat } from "../../write/checkpoint/packing.js";

type Casts = Map<HeldTensor, Cast>;

export function refuseUnread(members: FileMember[]): void {
  const [unread] = unreadAmong(skippedAmong(members));
  if (!unread) return;
  throw new InputError(
    `${quoted(unread.name)} cannot be read (${printable(unread.reason)}), so the checkpoint would be no whole model.\nStart from the model's unquantised weights.`,
  );
}

export function refuseMixedSchemes(tensors: HeldTensor[], casts: Casts): void {
  const staying = tensors.find((tensor) => hasCodes(tensor.values) && !casts.has(tensor));
  if (!staying) return;
  throw new InputError(
    `${quoted(staying.name)} is stored as ${quantisationOf(staying.values)?.quantised}, and would stay so under a config that no longer says it.\n` +
      "Start from the model's unquantised weights.",
  );
}

export function refuseOtherLayers(casts: Casts, layers: LinearLayer[]): void {
  const linear = new Set(layers.map(({ tensor }) => tensor));
  const others = [...casts].filter(([tensor, { scaling }]) => scaling && !linear.has(tensor)).map(([tensor]) => tensor);
  if (others.length === 0) return;
  throw new InputError(
    `the plan quantises ${listedNames(others)}, and a checkpoint packs only linear layers that are not tied.\n` +
      "Make the plan with --for compressed-tensors, or keep those as stored with --exclude.",
  );
}

export function refuseShortGroups(casts: Casts): void {
  const misfits = [...casts].filter(([{ values }, cast]) => !holdsShape(cast, values.shape));
  if (misfits.length === 0) return;
  const [[{ name, values }, cast]] = misfits;
  const more = misfits.length > 1 ? ` The same holds for ${counted(misfits.length - 1, "more tensor")}.` : "";
  const smaller = [128, 64, 32, 16].find((size) => misfits.every(([tensor]) => tensor.values.shape[1] % size === 0));
  const other = smaller && cast.id.includes("group-") ? `:group-${smaller}` : "a cast with a scale for each row";
  throw new InputError(
    `${quoted(name)} has rows of ${values.shape[1]} values, and a checkpoint holds ${castLabel(cast.id)} only in whole groups of ${groupSizeOf(cast)}.${more}\n` +
      `Use ${other}, or keep such tensors as stored with --exclude.`,
  );
}

export function fusionWarnings(layers: LinearLayer[], casts: Casts): Warning[] {
  const schemeOf = ({ tensor }: LinearLayer): string | undefined => {
    const cast = casts.get(tensor);
    return cast?.scaling ? cast.id : undefined;
  };
  const mixed = [...groupBy(layers, ({ group }) => group)].filter(([, group]) => new Set(group.map(schemeOf)).size > 1);
  if (mixed.length === 0) return [];
  const message = `the layers of ${listed(mixed.map(([name]) => quoted(name)))} differ in their casts. Transformers loads that, and an engine that fuses them does not.`;
  return [{ file: null, code: "fused-layers-differ", message }];
}

/** SigLIP, the vision tower of Gemma and others, asks each linear layer for its `weight` while it is being loaded. */
export function visionWarnings(casts: Casts): Warning[] {
  const packed = [...casts].filter(([{ name }, { scaling }]) => scaling && /(^|\.)vision_(tower|model)\./.test(name));
  if (packed.length === 0) return [];
  const message = `transformers cannot load some vision towers with packed layers, such as Gemma's. To keep this one as stored, add --exclude '*vision_*'.`;
  return [{ file: null, code: "vision-packed", message }];
}

/** The library unpacks NVFP4 and the MX formats to BF16, whatever the model's type. */
export function dtypeWarnings(casts: Casts, config: Record<string, unknown>): Warning[] {
  const stated = config.dtype ?? config.torch_dtype;
  const clashes = [...casts].some(
    ([{ values }, cast]) => isBlockFormat(cast) && (stated ?? values.dtype.name) !== "bfloat16",
  );
  if (!clashes) return [];
  const message =
    "transformers unpacks NVFP4 and MX weights to BF16, which this model is not. Load it with dtype=torch.bfloat16.";
  return [{ file: null, code: "needs-bf16", message }];
}
