/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { filterOf } from "../../inputs/filter.js";
import { type FileMember, Inputs, skippedAmong } from "../../inputs/inputs.js";
import { type HeldTensor, holding, isTensor } from "../../inputs/open-tensors.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import { applyPlan } from "../../plan/applied.js";
import { type LinearLayer, linearLayers } from "../../plan/linear-layers.js";
import { COMFY_METADATA } from "../../read/quantised-names.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, listed, listedNames, printable, quoted } from "../../support/text.js";
import { countOf, quantisationOf } from "../../tensor/values.js";
import { checkFolderOutput } from "../../write/atomic.js";
import { Notes } from "../../write/carried.js";
import { writeCheckpoint } from "../../write/checkpoint/checkpoint.js";
import { openModelFolder, otherFiles } from "../../write/checkpoint/model-folder.js";
import { checkCast, groupSizeOf, holdsShape } from "../../write/checkpoint/packing.js";
import { type Entry, isPacked, writtenAs } from "../../write/checkpoint/shard.js";
import { SAFETENSORS } from "../../write/containers.js";
import { type Choice, conversionWarnings, measureChoices, pooledError } from "../../write/conversion.js";
import { isCastable, layOut } from "../../write/layout.js";
import { type CastResult, describe, storedBytesOf } from "../../write/result.js";
import { readOptionsOf, type Surroundings, threadsOf } from "../options/common.js";
import type { CastCommandOptions, Request } from "./request.js";

type Casts = Map<HeldTensor, Cast>;

function refuseUnread(members: FileMember[]): void {
  const [unread] = skippedAmong(members).filter(({ code }) => code === "unread");
  if (!unread) return;
  throw new InputError(
    `${quoted(unread.name)} cannot be read (${printable(unread.reason)}), so the checkpoint would be no whole model.\nStart from the model's unquantised weights.`,
  );
}

function refuseMixedSchemes(tensors: HeldTensor[], casts: Casts): void {
  const staying = tensors.find((tensor) => quantisationOf(tensor.values) && !casts.has(tensor));
  if (!staying) return;
  throw new InputError(
    `${quoted(staying.name)} is stored as ${quantisationOf(staying.values)?.quantised}, and would stay so under a config that no longer says it.\n` +
      "Start from the model's unquantised weights.",
  );
}

function refuseOtherLayers(casts: Casts, layers: LinearLayer[]): void {
  const linear = new Set(layers.map(({ tensor }) => tensor));
  const others = [...casts].filter(([tensor, { scaling }]) => scaling && !linear.has(tensor)).map(([tensor]) => tensor);
  if (others.length === 0) return;
  throw new InputError(
    `the plan quantises ${listedNames(others)}, and a checkpoint packs only linear layers that are not tied.\n` +
      "Make the plan with --for compressed-tensors, or keep those as stored with --exclude.",
  );
}

function refuseShortGroups(casts: Casts): void {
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

function fusionWarnings(layers: LinearLayer[], casts: Casts): Warning[] {
  const schemeOf = ({ tensor }: LinearLayer): string | undefined =>
    casts.get(tensor)?.scaling ? casts.get(tensor)?.id : undefined;
  const mixed = [...groupBy(layers, ({ group }) => group)].filter(([, group]) => new Set(group.map(schemeOf)).size > 1);
  if (mixed.length === 0) return [];
  const message = `the layers of ${listed(mixed.map(([name]) => quoted(name)))} differ in their casts. Transformers loads that, and an engine that fuses them does not.`;
  return [{ file: null, code: "fused-layers-differ", message }];
}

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
