/** Which tensors are planned, which of them share a cast, and why the others stay as stored. */

import type { Filter } from "../../inputs/filter.js";
import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { constantKind } from "../../model/constants.js";
import { isExpert } from "../../model/layers.js";
import type { LinearLayer, LinearLayers } from "../../output/checkpoint/linear-layers.js";
import { groupBy } from "../../support/collections.js";
import { countOf } from "../../tensor/values.js";
import type { KeptReason } from "./reasons.js";

/** The group of experts that share one cast across all layers. */
export const ALL_EXPERTS = "*.experts";

/** Tensors that share a cast. */
interface Group {
  /** Absent for a tensor on its own. */
  name?: string;
  tensors: HeldTensor[];
}

function groupsOf(layers: LinearLayer[]): Group[] {
  return [...groupBy(layers, ({ group }) => group)].map(([name, own]) => ({
    name: own.length > 1 ? name : undefined,
    tensors: own.map(({ tensor }) => tensor),
  }));
}

export class Scope {
  readonly tensors: HeldTensor[];
  readonly kept = new Map<HeldTensor, KeptReason>();
  private allGroups: Group[];

  /** `entries` are the model's, with its aliases. `linear` is given for a checkpoint, which packs only those. */
  constructor(entries: readonly FileEntry[], filter: Filter, linear?: LinearLayers) {
    this.tensors = entries.filter(isTensor);
    this.allGroups = linear ? groupsOf(linear.layers) : this.tensors.map((tensor) => ({ tensors: [tensor] }));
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
    for (const { tensors } of this.allGroups) {
      if (!tensors.some((tensor) => this.kept.has(tensor))) continue;
      for (const tensor of tensors) if (!this.kept.has(tensor)) this.kept.set(tensor, "fused");
    }
  }

  planned(): HeldTensor[] {
    return this.tensors.filter((tensor) => !this.kept.has(tensor));
  }

  /** Those that are planned. */
  groups(): Group[] {
    return this.allGroups.filter(({ tensors }) => !this.kept.has(tensors[0]));
  }

  /** Makes one group of the planned experts of all layers. */
  joinExperts(): void {
    const groups = this.groups();
    const experts = new Set(groups.filter(({ tensors }) => isExpert(tensors[0].name)));
    if (experts.size === 0) return;
    const joined = { name: ALL_EXPERTS, tensors: [...experts].flatMap(({ tensors }) => tensors) };
    this.allGroups = [...groups.filter((group) => !experts.has(group)), joined];
  }

  keptFor(reason: KeptReason): HeldTensor[] {
    return this.tensors.filter((tensor) => this.kept.get(tensor) === reason);
  }
}
