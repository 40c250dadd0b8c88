/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { filterOf } from "../../inputs/filter.js";
import { Inputs } from "../../inputs/inputs.js";
import { holding, isTensor } from "../../inputs/open-tensors.js";
import { applyPlan } from "../../plan/applied.js";
import { expertWarnings } from "../../plan/experts.js";
import { linearLayers } from "../../plan/linear-layers.js";
import { COMFY_METADATA } from "../../read/quantised-names.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { checkFolderOutput } from "../../write/atomic.js";
import { Notes } from "../../write/carried.js";
import { writeCheckpoint } from "../../write/checkpoint/checkpoint.js";
import { enginesFor } from "../../write/checkpoint/engines.js";
import { type Entry, isPacked, writtenAs } from "../../write/checkpoint/entries.js";
import { otherFiles } from "../../write/checkpoint/model-files.js";
import { openModelFolder } from "../../write/checkpoint/model-folder.js";
import { checkCast } from "../../write/checkpoint/packing.js";
import { SAFETENSORS } from "../../write/containers.js";
import { measureChoices, pooledError } from "../../write/conversion.js";
import { isCastable, layOut } from "../../write/layout.js";
import { type CastResult, describe, storedBytesOf } from "../../write/result.js";
import { conversionWarnings } from "../../write/warnings.js";
import { readOptionsOf, type Surroundings, threadsOf } from "../options/common.js";
import {
  dtypeWarnings,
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
    const selected = new Set(members.filter(({ name }) => filter.selects(name)));
    const applied = plan && applyPlan(plan, tensors.filter(isCastable), filter.selects);
    const selectedLayers = layers.filter(({ tensor }) => selected.has(tensor));
    const casts = applied?.casts ?? new Map(selectedLayers.map(({ tensor }) => [tensor, requested[0]]));
    if (casts.size === 0)
      throw new InputError(`nothing to cast in ${printable(path)}: the filters select no linear layer.`);
    refuseOtherLayers(casts, layers);
    refuseShortGroups(casts);
    refuseMixedSchemes(tensors, casts);

    // The scales and settings of an earlier quantisation go with it.
    const current = members.filter(({ skip }) => skip?.code !== "quantisation");
    const { placed, notCarried } = layOut(current, SAFETENSORS, output);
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
      // In the model's order, whichever thread finished first.
      for (const { member } of entries) {
        const choice = packed.get(member);
        if (choice) choices.set(member, choice);
      }
    }

    const described = entries.map((entry) => describe(entry, choices.get(entry.member), writtenAs(entry)));
    return {
      output,
      written,
      warnings: [
        ...inputs.warnings,
        ...filter.unmatched(),
        ...(applied?.warnings ?? []),
        ...fusionWarnings(layers, casts),
        ...expertWarnings(entries),
        ...visionWarnings(casts),
        ...dtypeWarnings(casts, model.config.data),
        ...conversionWarnings(choices),
      ],
      tensors: described,
      storedBytes: storedBytesOf(placed),
      writtenBytes: sumOf(described, ({ writtenBytes }) => writtenBytes),
      l2Error: pooledError(choices),
      unrecordedDtypes: [],
      notCarried: [...notCarried, ...left, ...notes.others(path)],
      checkpoint: { packed: entries.filter(isPacked).length, copied, engines: enginesFor(entries) },
    };
  });
}
