/** Which of a model's tensors get which cast in a checkpoint. */

import type { Filter } from "../../inputs/filter.js";
import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import type { Model } from "../../output/checkpoint/architecture.js";
import { type LinearLayer, type LinearLayers, packableLayers } from "../../output/checkpoint/linear-layers.js";
import { refuseUnloadable } from "../../output/checkpoint/loading.js";
import { isScaled } from "../../output/checkpoint/packing.js";
import { type Casts, staysWide, takes16Bits } from "../../output/checkpoint/storage.js";
import { isCastable } from "../../output/tensor-files/layout.js";
import { InputError, type Warning } from "../../support/errors.js";
import { listedNames, printable } from "../../support/text.js";
import { countOf, hasCodes } from "../../tensor/values.js";
import { applyPlan } from "./applied-plan.js";
import { refuseMixedSchemes, refuseShortGroups, refuseSplitFusions, refuseSwappedAxes } from "./loadable.js";
import type { Request } from "./request.js";

interface Selection {
  casts: Casts;
  /** Beside packed layers, those that go into 16 bits if they fit. */
  rest: HeldTensor[];
  layers: LinearLayer[];
  warnings: Warning[];
}

/** Takes out of `casts` the linear layers that a plan packs and a checkpoint does not. Any other tensor is refused. */
function unpackOthers(casts: Casts, { kept }: LinearLayers): Warning[] {
  const others = [...casts].filter(([tensor, cast]) => isScaled(cast) && kept.has(tensor)).map(([tensor]) => tensor);
  const misfits = others.filter((tensor) => !["head", "outside-blocks"].includes(kept.get(tensor) ?? ""));
  if (misfits.length > 0) {
    throw new InputError(
      `the plan quantises ${listedNames(misfits)}, and a checkpoint packs only linear layers that are not tied.\n` +
        "Make the plan with --for compressed-tensors, or keep those as stored with --exclude.",
    );
  }
  for (const tensor of others) casts.delete(tensor);
  const message = `the plan packs ${listedNames(others)}, which not every loader takes. That is written in 16 bits.`;
  return others.length > 0 ? [{ file: null, code: "not-packed", message }] : [];
}

export function selectCasts(
  path: string,
  entries: FileEntry[],
  model: Model,
  { casts: requested, plan }: Request,
  filter: Filter,
  isVerified: boolean,
): Selection {
  const castable = entries.filter(isCastable);
  const selected = castable.filter(({ name }) => filter.selects(name));
  const linear = requested.some(isScaled) ? packableLayers(entries, model, isVerified) : undefined;
  const layers = linear?.layers.filter(({ tensor }) => isCastable(tensor) && countOf(tensor.values) > 0) ?? [];
  const applied = plan && applyPlan(plan, castable, filter.selects);
  const uniform = linear
    ? layers.map(({ tensor }) => tensor).filter(({ name }) => filter.selects(name))
    : selected.filter((tensor) => !staysWide(tensor) || filter.names(tensor.name) || hasCodes(tensor.values));
  const casts = applied?.casts ?? new Map(uniform.map((tensor) => [tensor, requested[0]]));
  const warnings = [...(applied?.warnings ?? []), ...(linear ? unpackOthers(casts, linear) : [])];
  if (casts.size === 0) {
    const what = linear ? "linear layer" : "tensor but constants";
    throw new InputError(`nothing to cast in ${printable(path)}: the filters select no ${what}.`);
  }

  const tensors = entries.filter(isTensor);
  refuseShortGroups(casts);
  refuseMixedSchemes(tensors, casts);
  if (isVerified) refuseSwappedAxes(casts);
  if (isVerified && [...casts.values()].some(isScaled)) {
    refuseUnloadable(model, tensors, casts);
    refuseSplitFusions(layers, casts);
  }
  const isLeft = (tensor: HeldTensor): boolean => !casts.has(tensor) && !applied?.excluded.has(tensor);
  const narrowsRest = linear !== undefined || plan?.isForCheckpoint;
  return { casts, rest: narrowsRest ? selected.filter(isLeft).filter(takes16Bits) : [], layers, warnings };
}
