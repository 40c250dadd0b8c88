/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { filterOf } from "../../inputs/filter.js";
import { Inputs } from "../../inputs/inputs.js";
import { holding, isTensor } from "../../inputs/open-tensors.js";
import { COMFY_METADATA } from "../../model/quantised.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkFolderOutput } from "../../write/atomic.js";
import { Notes } from "../../write/carried.js";
import { modelIn } from "../../write/checkpoint/architecture.js";
import { writeCheckpoint } from "../../write/checkpoint/checkpoint.js";
import { enginesFor } from "../../write/checkpoint/engines.js";
import { type Entry, isPacked, writtenAs } from "../../write/checkpoint/entries.js";
import { refuseUnread } from "../../write/checkpoint/loading.js";
import { otherFiles } from "../../write/checkpoint/model-files.js";
import { openModelFolder } from "../../write/checkpoint/model-folder.js";
import { checkCast } from "../../write/checkpoint/packing.js";
import { chooseFor16Bits, requiredDtype, retiedNames, schemesOf, usualDtype } from "../../write/checkpoint/storage.js";
import { SAFETENSORS } from "../../write/containers.js";
import { measureChoices, pooledError } from "../../write/conversion.js";
import { writtenDtype } from "../../write/encode.js";
import { layOut } from "../../write/layout.js";
import { type CastResult, describe, storedBytesOf } from "../../write/result.js";
import { conversionWarnings } from "../../write/warnings.js";
import { readOptionsOf, type Surroundings, threadsOf } from "../options/common.js";
import { refuseLargerThan16Bits } from "./loadable.js";
import type { CastCommandOptions, Request } from "./request.js";
import { selectCasts } from "./selection.js";

export async function castToFolder(
  path: string,
  request: Request,
  options: CastCommandOptions,
  { onProgress }: Surroundings,
): Promise<CastResult> {
  const { casts: requested, isAuto } = request;
  const { output } = options;
  const isVerified = !options.unverified;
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
    const known = modelIn(model.path);
    const { casts, rest, layers, warnings } = selectCasts(path, members, known, request, filter, isVerified);
    const isPacking = schemesOf(casts.values()).length > 0;
    const sourceDtype = requiredDtype(known, new Map()) ?? usualDtype(tensors);
    const modelDtype = requiredDtype(known, casts);
    const dtype = isPacking || request.plan ? (modelDtype ?? sourceDtype) : writtenDtype(requested[0]);
    const choices = await measureChoices(inputs, new Map([...casts].filter(([, { scaling }]) => !scaling)), threads);
    for (const [tensor, choice] of await chooseFor16Bits(inputs, rest, dtype, threads)) choices.set(tensor, choice);

    // The scales and settings of an earlier quantisation go with it.
    const current = members.filter(({ skip }) => skip?.code !== "quantisation");
    const { placed, notCarried } = layOut(current, SAFETENSORS, output);
    notes.metadata.delete(COMFY_METADATA);
    const retied = retiedNames(known, members);
    const fused = new Map(layers.map((layer) => [layer.tensor, layer.fused]));
    const entries = placed
      .filter(({ name }) => !retied.has(name))
      .map(({ name, member }): Entry => {
        const cast = casts.get(member) ?? choices.get(member)?.cast;
        return { name, member, cast, fused: fused.get(member), modelDtype };
      });
    refuseLargerThan16Bits(entries);
    const written = pooledError(choices) !== null;
    if (written) {
      const packed = await writeCheckpoint(output, {
        model,
        entries,
        architecture: known.architecture,
        dtype: dtype.name,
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
      warnings: [...inputs.warnings, ...filter.unmatched(), ...warnings, ...conversionWarnings(choices)],
      tensors: described,
      storedBytes: storedBytesOf(placed),
      writtenBytes: sumOf(described, ({ writtenBytes }) => writtenBytes),
      l2Error: pooledError(choices),
      unrecordedDtypes: [],
      notCarried: [...notCarried, ...left, ...notes.others(path)],
      checkpoint: {
        packed: entries.filter(isPacked).length,
        copied,
        engines: enginesFor(entries),
        dtype: dtype.name,
        sourceDtype: sourceDtype.name,
        verified: isVerified || !isPacking,
      },
    };
  });
}
