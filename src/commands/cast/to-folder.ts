/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { filterOf } from "../../inputs/filter.js";
import { Inputs } from "../../inputs/inputs.js";
import { holding, isTensor } from "../../inputs/open-tensors.js";
import { applyPlan } from "../../plan/applied.js";
import { linearLayers } from "../../plan/linear-layers.js";
import { COMFY_METADATA } from "../../read/quantised-names.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { checkFolderOutput } from "../../write/atomic.js";
import { Notes } from "../../write/carried.js";
import { writeCheckpoint } from "../../write/checkpoint/checkpoint.js";
import { openModelFolder, otherFiles } from "../../write/checkpoint/model-folder.js";
import { checkCast } from "../../write/checkpoint/packing.js";
import { type Entry, isPacked, writtenAs } from "../../write/checkpoint/shard.js";
import { SAFETENSORS } from "../../write/containers.js";
import { type Choice, conversionWarnings, measureChoices, pooledError } from "../../write/conversion.js";
import { isCastable, layOut } from "../../write/layout.js";
import { type CastResult, describe, storedBytesOf } from "../../write/result.js";
import { readOptionsOf, type Surroundings, threadsOf } from "../options/common.js";
import {
  expertWarnings,
  fusionWarnings,
  refuseMixedSchemes,
  refuseOtherLayers,
  refuseShortGroups,
  refuseUnread,
  visionWarnings,
} from "./loadable.js";
import type { CastCommandOptions, Request } from "./request.js";

export async function castToFolder(
  path: string,
  { casts: requested, isAuto, plan }: Request,
  options: CastCommandOptions,
  { onProgress }: Surroundings,
): Promise<CastResult> {
  const { output } = options;
  if (isAuto)
    throw new InputError(
      '--to auto chooses for one file.\nFor a checkpoint, choose with "precision-scan plan --for compressed-tensors", and pass --plan.',
    );
  if (options.asStored)
    throw new InputError("--as-stored would quantise a model's codes as if they were its weights.\nLeave it out.");
  requested.forEach(checkCast);
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const model = openModelFolder(path);
  checkFolderOutput(output);
  const notes = new Notes(SAFETENSORS);
  const inputs = await Inputs.find([model.weights], { ...readOptionsOf(options, {}), note: notes.take });
  const { copied, left } = otherFiles(model, inputs.paths());

  return holding(async (holder) => {
    const members = await holder.membersOf(inputs);
    refuseUnread(members);
    const tensors = members.filter(isTensor);
    const layers = linearLayers(members).layers.filter(
      ({ tensor }) => isCastable(tensor) && countOf(tensor.values) > 0,
    );
    const selected = new Set(tensors.filter(({ name }) => filter.selects(name)));
    const { casts, warnings: planWarnings } = plan
      ? applyPlan(plan, tensors.filter(isCastable), filter.selects)
      : {
          casts: new Map(layers.flatMap(({ tensor }) => (selected.has(tensor) ? [[tensor, requested[0]]] : []))),
          warnings: [],
        };
    if (casts.size === 0)
      throw new InputError(`nothing to cast in ${printable(path)}: the filters select no linear layer.`);
    refuseOtherLayers(casts, layers);
    refuseShortGroups(casts);
    refuseMixedSchemes(tensors, casts);

    // The scales and settings of an earlier quantisation go with it.
    const { placed, notCarried } = layOut(
      members.filter(({ skip }) => skip?.code !== "quantisation"),
      SAFETENSORS,
      output,
    );
    notes.metadata.delete(COMFY_METADATA);
    const fused = new Map(layers.map((layer) => [layer.tensor, layer.fused]));
    const entries = placed.map(
      (entry): Entry => ({ ...entry, cast: casts.get(entry.member), fused: fused.get(entry.member) }),
    );
    const choices = await measureChoices(inputs, new Map([...casts].filter(([, { scaling }]) => !scaling)), threads);
    const written = pooledError(choices) !== null;
    if (written) {
      const packed = await writeCheckpoint(output, {
        model,
        entries,
        copied,
        metadata: notes.metadata,
        threads,
        onProgress,
      });
      for (const { member } of entries.filter(isPacked)) choices.set(member, packed.get(member) as Choice);
    }

    const described = entries.map((entry) => describe(entry, choices.get(entry.member), writtenAs(entry)));
    return {
      output,
      written,
      warnings: [
        ...inputs.warnings,
        ...filter.unmatched(),
        ...planWarnings,
        ...fusionWarnings(layers, casts),
        ...expertWarnings(layers, casts),
        ...visionWarnings(casts),
        ...conversionWarnings(
          choices,
          placed.map(({ member }) => member.file),
        ),
      ],
      tensors: described,
      storedBytes: storedBytesOf(placed),
      writtenBytes: sumOf(described, ({ writtenBytes }) => writtenBytes),
      l2Error: pooledError(choices),
      unrecordedDtypes: [],
      notCarried: [...notCarried, ...left, ...notes.others(path)],
      checkpoint: { packed: entries.filter(isPacked).length, copied },
    };
  });
}
