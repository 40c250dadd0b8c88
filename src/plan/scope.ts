/** Which tensors are planned, which of them share a cast, and why the others stay as stored. */

import type { Filter } from "../inputs/filter.js";
import type { FileMember } from "../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../inputs/open-tensors.js";
import { constantKind } from "../report/constants.js";
import { groupBy } from "../support/collections.js";
import { countOf } from "../tensor/values.js";
import { linearLayers } from "./linear-layers.js";
import type { KeptReason, PlanTarget } from "./schema.js";

export class Scope {
  readonly tensors: HeldTensor[];
  readonly kept = new Map<HeldTensor, KeptReason>();
  /** Only for tensors that share a cast with others. */
  readonly groupNames = new Map<HeldTensor, string>();
  private readonly allGroups: HeldTensor[][];

  /** `members` are the model's, with its aliases. */
  constructor(members: readonly FileMember[], filter: Filter, target: PlanTarget | null) {
    this.tensors = members.filter(isTensor);
    const linear = target ? linearLayers(members) : undefined;
    const named = [...groupBy(linear?.layers ?? [], ({ group }) => group)];
    for (const [name, layers] of named)
      if (layers.length > 1) for (const { tensor } of layers) this.groupNames.set(tensor, name);
    this.allGroups = linear
      ? named.map(([, layers]) => layers.map(({ tensor }) => tensor))
      : this.tensors.map((tensor) => [tensor]);
    this.keep((tensor) => {
      const { name, values } = tensor;
      if (!filter.selects(name)) return "excluded";
      if (constantKind(name)) return "constant";
      if (values.shape.length < 2 || countOf(values) === 0) return "vector";
      return linear?.kept.get(tensor);
    });
  }

  /** Takes out each tensor that `reasonOf` has a reason for, and those that would have shared its cast. */
  keep(reasonOf: (tensor: HeldTensor) => KeptReason | undefined): void {
    for (const tensor of this.planned()) {
      const reason = reasonOf(tensor);
      if (reason) this.kept.set(tensor, reason);
    }
    for (const group of this.allGroups) {
      if (!group.some((tensor) => this.kept.has(tensor))) continue;
      for (const tensor of group) if (!this.kept.has(tensor)) this.kept.set(tensor, "fused");
    }
  }

  planned(): HeldTensor[] {
    return this.tensors.filter((tensor) => !this.kept.has(tensor));
  }

  /** The planned tensors, with those that share a cast together. */
  groups(): HeldTensor[][] {
    return this.allGroups.filter(([first]) => !this.kept.has(first));
  }

  keptFor(reason: KeptReason): HeldTensor[] {
    return this.tensors.filter((tensor) => this.kept.get(tensor) === reason);
  }
}
