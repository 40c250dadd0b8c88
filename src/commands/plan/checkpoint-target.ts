/** `--for compressed-tensors`: keeps a plan to what `cast` then writes, and to what loads. */

import { dirname } from "node:path";
import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { isExpert } from "../../model/layers.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { isIntegerFormat } from "../../numerics/formats.js";
import { type Model, mixesSchemes, modelIn, takesScheme } from "../../output/checkpoint/architecture.js";
import { type LinearLayers, packableLayers } from "../../output/checkpoint/linear-layers.js";
import { refuseScheme, refuseUnloadable, suitsExperts } from "../../output/checkpoint/loading.js";
import { holdsShape, isScaled } from "../../output/checkpoint/packing.js";
import {
  type Casts,
  requiredDtype,
  retiedNames,
  schemesOf,
  takes16Bits,
  usualDtype,
} from "../../output/checkpoint/storage.js";
import { writtenAs } from "../../output/checkpoint/written.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import type { Dtype } from "../../tensor/dtypes.js";
import { countOf } from "../../tensor/values.js";
import { HOW_TO_SAVE_GRADIENTS } from "./importance.js";
import type { Request } from "./request.js";
import type { Scope } from "./scope.js";

/** Transformers misreads experts in NVFP4, and engines take none in FP8 without its activations. */
const EXPERT_CASTS = ["int4:group-32", "int8"];
/** Beside a tensor's name: its ending, type, shape and offsets. */
const HEADER_ENTRY_BYTES = 90;

export class CheckpointTarget {
  readonly linear: LinearLayers;
  private readonly model: Model;
  /** Those of the files of weights. A trainer keeps its random state beside them, which is not written. */
  private readonly entries: FileEntry[];

  /** `entries` are the model's, with its aliases. */
  constructor(
    entries: readonly FileEntry[],
    private readonly isUnverified: boolean,
  ) {
    this.model = modelIn(dirname(entries.filter(isTensor)[0].file));
    this.linear = packableLayers(entries, this.model, !isUnverified);
    const files = new Set(
      entries.filter(isTensor).flatMap(({ file, values }) => (values.shape.length > 1 ? file : [])),
    );
    this.entries = entries.filter(({ file }) => files.has(file));
  }

  /** Whether the model loads with some of its layers in this cast. */
  private takes(cast: Cast): boolean {
    const { architecture } = this.model;
    return !isScaled(cast) || !architecture || architecture.mixes || takesScheme(architecture, cast);
  }

  /** The type that the model runs in, unless its casts force another. */
  get dtype(): Dtype {
    return requiredDtype(this.model, new Map()) ?? usualDtype(this.entries.filter(isTensor));
  }

  /** No less than its files' headers take, in which a packed tensor has three entries. */
  private headerBytes(scope: Scope): number {
    const entryBytes = ({ name }: FileEntry): number => name.length + HEADER_ENTRY_BYTES;
    return sumOf(this.entries, entryBytes) + 2 * sumOf(scope.planned(), entryBytes);
  }

  private bytesUnder(casts: Casts, scope: Scope, counts = (_: HeldTensor): boolean => true): number {
    const modelDtype = requiredDtype(this.model, casts);
    const retied = retiedNames(this.model, this.entries);
    const byName = new Map(this.entries.map((entry) => [entry.name, entry]));
    return sumOf(this.entries, ({ name, aliasOf, skip }) => {
      const stored = byName.get(aliasOf ?? name);
      if (!stored?.values || retied.has(name) || skip?.code === "quantisation") return 0;
      const source = stored as HeldTensor;
      if (!counts(source)) return 0;
      const cast = casts.get(source);
      if (!cast && takes16Bits(source) && scope.kept.get(source) !== "excluded") return 2 * countOf(source.values);
      return sumOf(writtenAs({ name, source, cast, modelDtype }), denseBytes);
    });
  }

  /** `hasDefaults` is false if the user named the casts. */
  requestFor(asked: Request, scope: Scope, hasDefaults: boolean): Request {
    const { architecture } = this.model;
    const isFree = this.isUnverified && !hasDefaults;
    const isMixture = !isFree && scope.planned().some(({ name }) => isExpert(name));
    const hasOneScheme = !isFree && !mixesSchemes(this.model);
    const refused = asked.casts.find((cast) => !this.takes(cast));
    if (architecture && refused && !hasDefaults && !isFree) refuseScheme(architecture, refused);
    const lacking = EXPERT_CASTS.map((id) => parseCast(id)).filter(
      ({ id }) => !asked.casts.some((cast) => cast.id === id),
    );
    const added = hasDefaults && (isMixture || refused) ? lacking : [];
    const modelDtype = requiredDtype(this.model, new Map());
    const suits = (cast: Cast, { name }: HeldTensor): boolean => {
      if (isMixture && isExpert(name))
        return isScaled(cast) && suitsExperts(architecture, cast) && (!hasDefaults || isIntegerFormat(cast.format));
      return hasOneScheme || !added.includes(cast);
    };
    return {
      ...asked,
      casts: [...asked.casts, ...added]
        .filter((cast) => isFree || this.takes(cast))
        .sort((left, right) => left.bitsPerValue - right.bitsPerValue),
      canStore: (cast, tensor) => holdsShape(cast, tensor.values.shape) && suits(cast, tensor),
      joinsExperts: isMixture,
      hasOneScheme,
      checkpoint: {
        bytesOf: (cast, source) => sumOf(writtenAs({ name: source.name, source, cast, modelDtype }), denseBytes),
        bytesUnder: (casts) => this.bytesUnder(casts, scope),
        restBytes: () => this.bytesUnder(new Map(), scope, (tensor) => scope.kept.has(tensor) || !isTensor(tensor)),
        headerBytes: this.headerBytes(scope),
      },
    };
  }

  /** Refuses a plan that `cast` would. */
  check(scope: Scope, casts: Casts): void {
    if (this.isUnverified) return;
    // A plan that leaves out most of the model in this way would miss its size by far.
    const missed = scope.keptFor("no-gradient");
    const valuesIn = (tensors: HeldTensor[]): number => sumOf(tensors, ({ values }) => countOf(values));
    if (missed.some(({ name }) => isExpert(name)) || valuesIn(missed) > valuesIn(scope.planned())) {
      throw new InputError(
        `no gradient has the name of ${counted(missed.length, "linear layer")}: ${listedNames(missed)}. If they are to stay wide, --exclude them.\n` +
          HOW_TO_SAVE_GRADIENTS,
      );
    }
    if (schemesOf(casts.values()).length > 0) refuseUnloadable(this.model, scope.tensors, casts);
  }
}
