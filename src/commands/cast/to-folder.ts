/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { Inputs } from "../../inputs/inputs.js";
import { isTensor } from "../../inputs/open-tensors.js";
import { COMFY_METADATA } from "../../model/quantised.js";
import type { Context } from "../../options/context.js";
import { checkFolderOutput } from "../../output/atomic.js";
import { refuseUnread } from "../../output/checkpoint/loading.js";
import { openModelFolder } from "../../output/checkpoint/model-folder.js";
import { checkCast } from "../../output/checkpoint/packing.js";
import { requiredDtype, retiedNames, schemesOf, usualDtype } from "../../output/checkpoint/storage.js";
import { isPacked, type Written, writtenAs } from "../../output/checkpoint/written.js";
import { SAFETENSORS } from "../../output/tensor-files/containers.js";
import { layOut } from "../../output/tensor-files/layout.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { writtenDtype } from "../../tensor/dtypes.js";
import { Notes } from "./carried.js";
import { writeCheckpoint } from "./checkpoint/checkpoint.js";
import { enginesFor } from "./checkpoint/engines.js";
import { otherFiles } from "./checkpoint/model-files.js";
import { chooseFor16Bits, measureChoices, pooledError } from "./conversion.js";
import { refuseLargerThan16Bits } from "./loadable.js";
import type { CastOptions, Request } from "./request.js";
import { type CastResult, describe, storedBytesOf } from "./result.js";
import { selectCasts } from "./selection.js";
import { conversionWarnings } from "./warnings.js";

export async function castToFolder(
  path: string,
  request: Request,
  options: CastOptions,
  { holder, reading, filter, threads, onProgress, inputWarnings }: Context,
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
  const model = openModelFolder(path);
  checkFolderOutput(output);
  const notes = new Notes(SAFETENSORS);
  const inputs = await Inputs.find([model.weights], { ...reading, note: notes.take });
  const { copied, left } = otherFiles(model, inputs.paths());

  const found = await holder.entriesOf(inputs);
  refuseUnread(found);
  const tensors = found.filter(isTensor);
  const { casts, rest, layers, warnings } = selectCasts(path, found, model, request, filter, isVerified);
  const isPacking = schemesOf(casts.values()).length > 0;
  const sourceDtype = requiredDtype(model, new Map()) ?? usualDtype(tensors);
  const modelDtype = requiredDtype(model, casts);
  const dtype = isPacking || request.plan ? (modelDtype ?? sourceDtype) : writtenDtype(requested[0]);
  const choices = await measureChoices(inputs, new Map([...casts].filter(([, { scaling }]) => !scaling)), threads);
  for (const [tensor, choice] of await chooseFor16Bits(inputs, rest, dtype, threads)) choices.set(tensor, choice);

  // The scales and settings of an earlier quantisation go with it.
  const current = found.filter(({ skip }) => skip?.code !== "quantisation");
  const { placed, notCarried } = layOut(current, SAFETENSORS, output);
  notes.metadata.delete(COMFY_METADATA);
  const retied = retiedNames(model, found);
  const fused = new Map(layers.map((layer) => [layer.tensor, layer.fused]));
  const entries = placed
    .filter(({ name }) => !retied.has(name))
    .map(({ name, source }): Written => {
      const cast = casts.get(source) ?? choices.get(source)?.cast;
      return { name, source, cast, fused: fused.get(source), modelDtype };
    });
  refuseLargerThan16Bits(entries);
  const written = pooledError(choices) !== null;
  if (written) {
    const packed = await writeCheckpoint(output, {
      model,
      entries,
      dtype: dtype.name,
      copied,
      metadata: notes.metadata,
      threads,
      onProgress,
    });
    // In the model's order, whichever thread finished first.
    for (const { source } of entries) {
      const choice = packed.get(source);
      if (choice) choices.set(source, choice);
    }
  }

  const described = entries.map((entry) => describe(entry, choices.get(entry.source), writtenAs(entry)));
  return {
    output,
    written,
    warnings: [...inputWarnings(), ...warnings, ...conversionWarnings(choices)],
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
}
