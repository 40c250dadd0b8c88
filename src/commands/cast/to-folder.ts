/** `cast -o <folder>/`: a model as a compressed-tensors checkpoint. */

import { type FileEntry, Inputs } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { fusedNameOf, layerOf } from "../../model/layers.js";
import { COMFY_METADATA, hasSwappedAxes } from "../../model/quantised.js";
import { type Cast, castLabel, parseCast } from "../../numerics/casts.js";
import { checkFolderOutput } from "../../output/atomic.js";
import { type LinearLayers, linearLayers } from "../../output/checkpoint/linear-layers.js";
import { refuseUnloadable, refuseUnread, unverified } from "../../output/checkpoint/loading.js";
import { type Model, modelIn, weightsIn } from "../../output/checkpoint/model.js";
import * as packing from "../../output/checkpoint/packing.js";
import * as storage from "../../output/checkpoint/storage.js";
import { SAFETENSORS } from "../../output/tensor-files/containers.js";
import { isCastable } from "../../output/tensor-files/layout.js";
import { groupBy } from "../../support/collections.js";
import { InputError, type Warning, warningOn } from "../../support/errors.js";
import { byteSize, counted, listed, listedNames, quoted } from "../../support/text.js";
import { BFLOAT16, type Dtype, writtenDtype } from "../../tensor/dtypes.js";
import { countOf, hasCodes, quantisationOf } from "../../tensor/values.js";
import { Notes } from "./carried.js";
import { enginesFor } from "./checkpoint/engines.js";
import { otherFiles } from "./checkpoint/model-files.js";
import { writeCheckpoint } from "./checkpoint/write.js";
import {
  type CastResult,
  type Choices,
  figuresOf,
  type Job,
  measureChoices,
  nothingToCast,
  pooledError,
} from "./conversion.js";
import { conversionWarnings } from "./warnings.js";

interface Selection {
  casts: storage.Casts;
  /** Beside packed layers, those that go into 16 bits if they fit. */
  rest: HeldTensor[];
  layers: HeldTensor[];
  warnings: Warning[];
}

/** Takes out of `casts` the linear layers that a plan packs and a checkpoint does not. Any other tensor is refused. */
function unpackOthers(casts: storage.Casts, { kept }: LinearLayers): Warning[] {
  const isOther = (tensor: HeldTensor): boolean => kept.has(tensor) || countOf(tensor.values) === 0;
  const others = [...casts].flatMap(([tensor, { scaling }]) => (scaling && isOther(tensor) ? tensor : []));
  const misfits = others.filter((tensor) => !["head", "outside-blocks"].includes(kept.get(tensor) ?? ""));
  if (misfits.length > 0) {
    throw new InputError(
      `the plan quantises ${listedNames(misfits)}, and a checkpoint packs only linear layers that are not tied or empty.\n` +
        "Make the plan with --for compressed-tensors, or keep those as stored with --exclude.",
    );
  }
  for (const tensor of others) casts.delete(tensor);
  const message = `the plan packs ${listedNames(others)}, which not every loader takes. That is written in 16 bits.`;
  return warningOn(others, "not-packed", message);
}

function selectCasts(job: Job, entries: FileEntry[], model: Model): Selection {
  const { casts: requested, plan, filter } = job;
  const castable = entries.filter(isCastable);
  const packs = requested.some(({ scaling }) => scaling);
  const linear = packs ? linearLayers(entries, model, job.options.unverified) : undefined;
  const layers = linear?.layers.filter((tensor) => isCastable(tensor) && countOf(tensor.values) > 0) ?? [];
  const selected = castable.filter(({ name }) => filter.selects(name));
  const uniform = linear
    ? layers.filter(({ name }) => filter.selects(name))
    : selected.filter((tensor) => !storage.staysWide(tensor) || filter.names(tensor.name) || hasCodes(tensor.values));
  const applied = plan?.applyTo(castable, filter.selects);
  const casts = applied?.casts ?? new Map(uniform.map((tensor) => [tensor, requested[0]]));
  const warnings = [...(applied?.warnings ?? []), ...(linear ? unpackOthers(casts, linear) : [])];
  if (casts.size === 0)
    throw nothingToCast(job, `the filters select no ${linear ? "linear layer" : "tensor but constants"}`);
  const rest = selected.filter((tensor) => !casts.has(tensor) && !applied?.excluded.has(tensor));
  return { casts, rest: packs || plan?.isForCheckpoint ? rest.filter(storage.takes16Bits) : [], layers, warnings };
}

function refuseShortGroups(casts: storage.Casts): void {
  const misfits = [...casts].filter(([{ values }, cast]) => !packing.holdsShape(cast, values.shape));
  if (misfits.length === 0) return;
  const [[{ name, values }, cast]] = misfits;
  const more = misfits.length > 1 ? ` The same holds for ${counted(misfits.length - 1, "more tensor")}.` : "";
  const smaller = [128, 64, 32, 16].find((size) => misfits.every(([tensor]) => tensor.values.shape[1] % size === 0));
  const other = smaller && !packing.isBlockFormat(cast) ? `:group-${smaller}` : "a cast with a scale for each row";
  throw new InputError(
    `${quoted(name)} has rows of ${values.shape[1]} values, and a checkpoint holds ${castLabel(cast.id)} only in whole groups of ${packing.groupSizeOf(cast)}.${more}\n` +
      `Use ${other}, or keep such tensors as stored with --exclude.`,
  );
}

/** Refuses what would keep the checkpoint from loading as the model that it was. */
function checkCasts({ casts, layers }: Selection, tensors: HeldTensor[], model: Model, isUnverified?: boolean): void {
  refuseShortGroups(casts);
  const staying = tensors.find((tensor) => hasCodes(tensor.values) && !casts.has(tensor));
  if (staying) {
    throw new InputError(
      `${quoted(staying.name)} is stored as ${quantisationOf(staying.values)?.quantised}, and would stay so under a config that no longer says it.\n` +
        "Start from the model's unquantised weights.",
    );
  }
  if (isUnverified) return;
  const swapped = [...casts.keys()].find(({ name, values }) => hasSwappedAxes(name, quantisationOf(values)?.quantised));
  if (swapped) {
    throw unverified(
      `${quoted(swapped.name)} is stored as (experts, out, in), and transformers reads a plain tensor of that name as (experts, in, out).`,
    );
  }
  refuseUnloadable(model, tensors, casts);
  const schemeOf = (layer: HeldTensor): string | undefined =>
    casts.get(layer)?.scaling ? casts.get(layer)?.id : undefined;
  const fusions = [...groupBy(layers, (layer) => fusedNameOf(layerOf(layer)))];
  const split = fusions.filter(([, own]) => new Set(own.map(schemeOf)).size > 1);
  if (split.length === 0) return;
  throw unverified(
    `the layers ${listed(split.map(([name]) => quoted(name)))} differ in their casts, and an engine makes one matrix of them.`,
    "Give them one cast, or --exclude them all.",
  );
}

function refuseLargerThan16Bits(packed: packing.Packed[]): void {
  const bytes = packing.bytesTaken(packed);
  const plain = 2 * storage.valuesIn(packed.map(({ source }) => source));
  if (bytes <= plain) return;
  throw new InputError(
    `with their scales the packed layers would take ${byteSize(bytes)}, and in 16 bits they take ${byteSize(plain)}.\n` +
      "Use longer groups, or --to fp16.",
  );
}

/** The tensors that are not packed. The rest take FP16 where it fits, since it is the finer, else BF16, or stay. */
async function measurePlain(job: Job, inputs: Inputs, { casts, rest }: Selection, dtype: Dtype): Promise<Choices> {
  const plain = [...casts].filter(([, { scaling }]) => !scaling);
  const choices = await measureChoices(job, inputs, plain);
  for (const id of dtype.name === BFLOAT16.name ? ["bf16"] : ["fp16", "bf16"]) {
    const cast = parseCast(id);
    const left = rest.filter((tensor) => !choices.has(tensor)).map((tensor): [HeldTensor, Cast] => [tensor, cast]);
    for (const [tensor, choice] of await measureChoices(job, inputs, left))
      if (["exact", "fits"].includes(choice.measured.casts[id].verdict)) choices.set(tensor, choice);
  }
  return choices;
}

export async function castToFolder(job: Job): Promise<CastResult> {
  const { path, options } = job;
  const { output } = options;
  if (job.isAuto)
    throw new InputError(
      '--to auto chooses for one file.\nFor a checkpoint, choose with "precision-scan plan --for compressed-tensors", and pass --plan.',
    );
  if (options.asStored)
    throw new InputError("--as-stored would quantise a model's codes as if they were its weights.\nLeave it out.");
  job.casts.forEach(packing.checkCast);
  const weights = weightsIn(path);
  const model = modelIn(path);
  checkFolderOutput(output);
  const notes = new Notes(SAFETENSORS);
  const inputs = await Inputs.find([weights], { ...job.reading, note: notes.take });
  const { copied, left } = otherFiles(path, [weights, ...inputs.paths()]);
  const found = await job.holder.entriesOf(inputs);
  const tensors = found.filter(isTensor);
  refuseUnread(found);
  notes.metadata.delete(COMFY_METADATA);

  const selection = selectCasts(job, found, model);
  const { casts, layers } = selection;
  checkCasts(selection, tensors, model, options.unverified);
  const sourceDtype = storage.requiredDtype(model) ?? storage.usualDtype(tensors);
  const modelDtype = storage.requiredDtype(model, casts.values());
  const dtype = job.plan || job.casts[0].scaling ? (modelDtype ?? sourceDtype) : writtenDtype(job.casts[0]);
  const plain = await measurePlain(job, inputs, selection, dtype);

  const { placed, notCarried } = storage.layOutModel(model, found);
  const fused = new Map(layers.map((layer) => [layer, fusedNameOf(layerOf(layer))]));
  const entries = placed.map(({ name, source }): packing.Written => {
    const cast = casts.get(source) ?? plain.get(source)?.cast;
    return { name, source, cast, fused: fused.get(source), modelDtype };
  });
  const packed = entries.filter(packing.isPacked);
  refuseLargerThan16Bits(packed);
  const written = pooledError(plain) !== null;
  const checkpoint = { model, entries, dtype: dtype.name, copied, metadata: notes.metadata };
  const choices = new Map([...plain, ...(written ? await writeCheckpoint(job, checkpoint) : [])]);
  return {
    output,
    written,
    warnings: [...job.inputWarnings(), ...selection.warnings, ...conversionWarnings(choices)],
    ...figuresOf(placed, entries, choices, packing.storedAs),
    unrecordedDtypes: [],
    notCarried: [...notCarried, ...left, ...notes.others(path)],
    checkpoint: {
      packed: packed.length,
      copied,
      engines: enginesFor(entries),
      dtype: dtype.name,
      sourceDtype: sourceDtype.name,
      verified: !options.unverified || packed.length === 0,
    },
  };
}
