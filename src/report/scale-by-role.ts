/**
 * A loss scale is for gradients: where there are some, it leaves weights, activations and optimizer state alone.
 * Inputs are read once, so until a gradient has come, such a tensor is measured both ways.
 */

import type { FileEntry } from "../inputs/inputs.js";
import type { Labels } from "../measure/entries.js";
import { guessRole, type Role } from "../model/roles.js";
import { assignedRole, isGradient, type RoleRule, takesLossScale } from "./roles.js";

interface RoleAndScale extends Labels {
  role: Role;
}

export class ScaleByRole {
  private hasGradients = false;
  private measured = 0;
  /** The place, among the measured tensors, of each that was measured at the scale and then again without. */
  private readonly twins: number[] = [];

  constructor(
    private readonly scale: number,
    private readonly rules: RoleRule[],
  ) {}

  labelsOf(tensor: FileEntry): RoleAndScale[] {
    const role = assignedRole(tensor.name, this.rules) ?? guessRole(tensor);
    const place = this.measured++;
    this.hasGradients ||= isGradient({ role });
    if (this.scale === 1 || takesLossScale({ role })) return [{ role }];
    if (this.hasGradients) return [{ role, scale: 1 }];
    this.twins.push(place);
    this.measured++;
    return [{ role }, { role, scale: 1 }];
  }

  /** Keeps the right one of each pair. */
  settle<Tensor>(tensors: Tensor[], hasRecordedGradients: boolean): Tensor[] {
    const hasGradients = this.hasGradients || hasRecordedGradients;
    const dropped = new Set(this.twins.map((place) => (hasGradients ? place : place + 1)));
    return tensors.filter((_, place) => !dropped.has(place));
  }
}
