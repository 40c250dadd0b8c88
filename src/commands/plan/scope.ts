/** Which tensors are planned, which of them share a cast, and why the others stay as stored. */

import type { Filter } from "../../inputs/filter.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { constantKind } from "../../model/constants.js";
import { expertsOf, fusedNameOf, isExpert, layerOf } from "../../model/layers.js";
import type { LinearLayers } from "../../output/checkpoint/linear-layers.js";
import { byFrequency, groupBy } from "../../support/collections.js";
import { InputError, type Warning, warningOn } from "../../support/errors.js";
import { counted, grouped, listed, listedNames } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { HOW_TO_SAVE_GRADIENTS, type Importances } from "./importance.js";

/** The codes that a plan has, and their words. */
export const KEPT_TEXT = {
  vector: "vectors",
  constant: "constants that must stay wide",
  excluded: "not selected",
  "no-gradient": "no gradient",
  overflow: "every cast overflows",
  embedding: "embeddings",
  tied: "tied weights",
  router: "routers",
  "not-linear": "not in a linear layer",
  "zero-gradient": "an all-zero gradient",
  shape: "a shape that no cast can be stored in",
  fused: "fused with one that stays",
  complex: "complex values",
  head: "the head",
  "outside-blocks": "linear layers that are not known to load packed",
  "not-called": "not in what the program calls",
};

export type KeptReason = keyof typeof KEPT_TEXT;

/** The group of experts that share one cast across all layers. */
export const ALL_EXPERTS = "*.experts";
const HOW_TO_NAME_GRADIENTS =
  'If transformers renamed them, save with model.save_pretrained("gradients", state_dict=gradients).';

/** Tensors that share a cast. */
export interface Group {
  /** Absent for a tensor on its own. */
  name?: string;
  tensors: HeldTensor[];
}

/** Those that an engine fuses, and all of a layer's experts. */
function groupsOf(layers: HeldTensor[]): Group[] {
  const groups = groupBy(layers, (tensor) => expertsOf(layerOf(tensor)) ?? fusedNameOf(layerOf(tensor)));
  return [...groups].map(([name, tensors]) => ({ name: tensors.length > 1 ? name : undefined, tensors }));
}

export class Scope {
  readonly kept = new Map<HeldTensor, KeptReason>();
  /** Those that are planned. */
  groups: Group[];

  /** `linear` is given for a checkpoint, which packs only those. */
  constructor(
    readonly tensors: HeldTensor[],
    filter: Filter,
    linear?: LinearLayers,
  ) {
    this.groups = linear ? groupsOf(linear.layers) : tensors.map((tensor) => ({ tensors: [tensor] }));
    this.keep((tensor) => {
      const { name, values } = tensor;
      if (!filter.selects(name)) return "excluded";
      if (constantKind(name)) return "constant";
      if (values.shape.length < 2 || countOf(values) === 0) return "vector";
      if (values.dtype.kind === "complex") return "complex";
      return linear?.kept.get(tensor);
    });
  }

  /** Takes out each tensor that `reasonOf` has a reason for, and those that would have shared its cast. */
  keep(reasonOf: (tensor: HeldTensor) => KeptReason | undefined): void {
    for (const tensor of this.planned()) {
      const reason = reasonOf(tensor);
      if (reason) this.kept.set(tensor, reason);
    }
    const isBroken = ({ tensors }: Group): boolean => tensors.some((tensor) => this.kept.has(tensor));
    for (const tensor of this.groups.filter(isBroken).flatMap(({ tensors }) => tensors))
      if (!this.kept.has(tensor)) this.kept.set(tensor, "fused");
    this.groups = this.groups.filter((group) => !isBroken(group));
    if (this.groups.length > 0) return;
    const tallies = byFrequency(this.kept.values()).map(
      ([reason, count]) => `${KEPT_TEXT[reason]} (${grouped(count)})`,
    );
    const isUnreached = this.keptFor("no-gradient").length + this.keptFor("zero-gradient").length > 0;
    throw new InputError(
      `nothing to plan: every tensor stays as stored. Why: ${listed(tallies, tallies.length)}.\n` +
        (isUnreached ? HOW_TO_SAVE_GRADIENTS : "Only tensors of two or more axes are planned."),
    );
  }

  planned(): HeldTensor[] {
    return this.tensors.filter((tensor) => !this.kept.has(tensor));
  }

  keptFor(reason: KeptReason): HeldTensor[] {
    return this.tensors.filter((tensor) => this.kept.get(tensor) === reason);
  }

  /** Makes one group of the planned experts of all layers. */
  joinExperts(): void {
    const hasExperts = ({ tensors }: Group): boolean => isExpert(tensors[0].name);
    const tensors = this.groups.filter(hasExperts).flatMap((group) => group.tensors);
    if (tensors.length > 0)
      this.groups = [...this.groups.filter((group) => !hasExperts(group)), { name: ALL_EXPERTS, tensors }];
  }

  warnings(source: Importances["source"]): Warning[] {
    const noun = source === "adam" ? "Adam state" : "gradient";
    const warning = (code: KeptReason, why: string, hint = ""): Warning[] => {
      const tensors = this.keptFor(code);
      const message = `kept as stored, ${why}: ${counted(tensors.length, "tensor")}, ${listedNames(tensors)}.${hint}`;
      return warningOn(tensors, code, message);
    };
    return [
      ...warning("not-called", "being in no module that the program calls"),
      ...warning("no-gradient", `with no ${noun}`, source === "adam" ? "" : ` ${HOW_TO_NAME_GRADIENTS}`),
      ...warning("zero-gradient", `with an all-zero ${noun}, which says nothing of how much they matter`),
    ];
  }
}
