/** What a plan is for: one file, or a checkpoint, which keeps it to what `cast` then writes and to what loads. */

import { dirname } from "node:path";
import type { Filter } from "../../inputs/filter.js";
import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { isExpert } from "../../model/layers.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { isIntegerFormat } from "../../numerics/formats.js";
import { bitsOf } from "../../numerics/scaling.js";
import { type LinearLayers, linearLayers } from "../../output/checkpoint/linear-layers.js";
import * as loading from "../../output/checkpoint/loading.js";
import { type Model, modelIn } from "../../output/checkpoint/model.js";
import { bytesTaken, checkCast, holdsShape, type Written } from "../../output/checkpoint/packing.js";
import * as storage from "../../output/checkpoint/storage.js";
import type { Placed } from "../../output/tensor-files/layout.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import type { Dtype } from "../../tensor/dtypes.js";
import { storedBytes } from "../../tensor/values.js";
import { HOW_TO_SAVE_GRADIENTS } from "./importance.js";
import { byBits, type PlanOptions } from "./request.js";
import { Scope } from "./scope.js";

interface Candidates {
  /** The narrowest first. */
  casts: Cast[];
  canStore(cast: Cast, tensor: HeldTensor): boolean;
  /** Whether the experts of all layers share one cast. */
  joinsExperts?: boolean;
  /** Whether all that is packed must have the same cast. */
  hasOneScheme?: boolean;
}

export interface Target extends Candidates {
  scope: Scope;
  bytesOf(cast: Cast, tensor: HeldTensor): number;
  /** Of the tensors that are not planned. */
  restBytes(): number;
  checkpoint?: {
    /** The type that the model runs in, unless its casts force another. */
    dtype: Dtype;
    /** No less than its files' headers take. */
    headerBytes: number;
    /** Of the whole model, where the casts together may narrow the scales. */
    bytesUnder(casts: storage.Casts): number;
    /** The same with the headers. */
    fileBytesUnder(casts: storage.Casts): number;
    /** Refuses a plan that `cast` would. */
    check(casts: storage.Casts): void;
  };
}

/** Transformers misreads experts in NVFP4, and engines take none in FP8 without its activations. */
const EXPERT_CASTS = ["int4:group-32", "int8"].map((id) => parseCast(id));
const ANY_16_BITS = parseCast("fp16");
/** Beside a tensor's name: its ending, type, shape and offsets. */
const HEADER_ENTRY_BYTES = 90;

export function storedBytesOf(tensors: HeldTensor[]): number {
  return Math.ceil(sumOf(tensors, ({ values }) => storedBytes(values)));
}

export function fileTarget(entries: FileEntry[], casts: Cast[], filter: Filter): Target {
  const scope = new Scope(entries.filter(isTensor), filter);
  return {
    scope,
    casts,
    canStore: () => true,
    bytesOf: (cast, { values }) => bitsOf(cast, values.shape, 1) / 8,
    restBytes: () => storedBytesOf([...scope.kept.keys()]),
  };
}

/** Casts that the user named are refused if they do not load. The defaults give way to some that do. */
function loadableAmong(asked: Cast[], model: Model, scope: Scope, { formats, unverified }: PlanOptions): Candidates {
  const { architecture } = model;
  const isNamed = formats !== undefined;
  if (isNamed && unverified) return { casts: asked, canStore: (cast, { values }) => holdsShape(cast, values.shape) };
  const loads = ({ name, scaling }: Cast): boolean =>
    !scaling || !architecture || architecture.mixes || architecture.schemes.includes(name);
  const refused = asked.find((cast) => !loads(cast));
  if (architecture && refused && isNamed) loading.refuseScheme(architecture, refused);
  const joinsExperts = scope.planned().some(({ name }) => isExpert(name));
  const hasOneScheme = !loading.mixesSchemes(model);
  const lacking = EXPERT_CASTS.filter(({ id }) => !asked.some((cast) => cast.id === id));
  const added = !isNamed && (joinsExperts || refused) ? lacking : [];
  const suits = (cast: Cast, { name }: HeldTensor): boolean => {
    if (isExpert(name)) return loading.suitsExperts(architecture, cast) && (isNamed || isIntegerFormat(cast.format));
    return hasOneScheme || !added.includes(cast);
  };
  return {
    casts: byBits([...asked, ...added].filter(loads)),
    canStore: (cast, tensor) => holdsShape(cast, tensor.values.shape) && suits(cast, tensor),
    joinsExperts,
    hasOneScheme,
  };
}

/** A plan that leaves out most of the model in this way would miss its size by far. */
function refuseMissedLayers(scope: Scope): void {
  const missed = scope.keptFor("no-gradient");
  if (!missed.some(({ name }) => isExpert(name)) && storage.valuesIn(missed) <= storage.valuesIn(scope.planned()))
    return;
  throw new InputError(
    `no gradient has the name of ${counted(missed.length, "linear layer")}: ${listedNames(missed)}. If they are to stay wide, --exclude them.\n` +
      HOW_TO_SAVE_GRADIENTS,
  );
}

/** `entries` are the model's, with its aliases. */
export function checkpointTarget(entries: FileEntry[], asked: Cast[], filter: Filter, options: PlanOptions): Target {
  asked.forEach(checkCast);
  loading.refuseUnread(entries);
  const tensors = entries.filter(isTensor);
  const model = modelIn(dirname(tensors[0].file));
  const scope = new Scope(tensors, filter, linearOf(entries, model, options));
  // A trainer keeps its random state beside the files of weights, and that is not written.
  const files = new Set(tensors.flatMap(({ file, values }) => (values.shape.length > 1 ? file : [])));
  const own = entries.filter(({ file }) => files.has(file));
  const { placed } = storage.layOutModel(model, own);
  const writtenUnder = (casts: storage.Casts, among = placed): Written[] => {
    const modelDtype = storage.requiredDtype(model, casts.values());
    const narrows = (tensor: HeldTensor): boolean =>
      storage.takes16Bits(tensor) && scope.kept.get(tensor) !== "excluded";
    const castOf = (tensor: HeldTensor): Cast | undefined =>
      casts.get(tensor) ?? (narrows(tensor) ? ANY_16_BITS : undefined);
    return among.map((entry) => ({ ...entry, cast: castOf(entry.source), modelDtype }));
  };
  const rest = (): Placed[] => placed.filter(({ source }) => scope.kept.has(source) || !isTensor(source));
  const headerBytesOf = (some: FileEntry[]): number => sumOf(some, ({ name }) => name.length + HEADER_ENTRY_BYTES);
  return {
    scope,
    ...loadableAmong(asked, model, scope, options),
    bytesOf: (cast, source) =>
      bytesTaken([{ name: source.name, source, cast, modelDtype: storage.requiredDtype(model) }]),
    restBytes: () => bytesTaken(writtenUnder(new Map(), rest())),
    checkpoint: {
      dtype: storage.requiredDtype(model) ?? storage.usualDtype(own.filter(isTensor)),
      // A packed tensor has three entries.
      headerBytes: headerBytesOf(own) + 2 * headerBytesOf(scope.planned()),
      bytesUnder: (casts) => bytesTaken(writtenUnder(casts)),
      fileBytesUnder: (casts) => sumOf(storage.shardsOf(writtenUnder(casts)), ({ size }) => size),
      check(casts) {
        if (options.unverified) return;
        refuseMissedLayers(scope);
        loading.refuseUnloadable(model, tensors, casts);
      },
    },
  };
}

/** A user who did not ask for a checkpoint is told of the other way. */
function linearOf(entries: FileEntry[], model: Model, options: PlanOptions): LinearLayers {
  try {
    return linearLayers(entries, model, options.unverified);
  } catch (error) {
    if (!(error instanceof InputError) || options.for) throw error;
    throw new InputError(`${error.message}\nTo plan one file of rounded values, pass --for file.`);
  }
}
