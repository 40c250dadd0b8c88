/**
 * A loss scale is for gradients: where there are some, it leaves weights, activations and optimizer state alone.
 * Inputs are read once, so until a gradient has come, such a tensor is measured both ways.
 */

import type { FileMember } from "../inputs/inputs.js";
import { isTensor } from "../inputs/open-tensors.js";
import type { Measured, MemberToMeasure } from "../measure/members.js";
import { guessRole } from "./role-names.js";
import { assignedRole, isGradient, type RoleRule, takesLossScale } from "./roles.js";

export class ScaleByRole {
  private hasGradients = false;
  /** The place, among the measured tensors, of each that was measured at the scale and then again without. */
  private readonly twins: number[] = [];

  constructor(
    private readonly scale: number,
    private readonly rules: RoleRule[],
  ) {}

  async *members(members: AsyncIterable<FileMember>): AsyncGenerator<MemberToMeasure> {
    let measured = 0;
    for await (const member of members) {
      this.hasGradients ||= member.recorded?.some(isGradient) ?? false;
      if (this.scale === 1 || !isTensor(member)) {
        yield member;
        continue;
      }
      const role = assignedRole(member.name, this.rules) ?? guessRole(member);
      this.hasGradients ||= isGradient({ role });
      if (!takesLossScale(role) && !this.hasGradients) {
        this.twins.push(measured++);
        yield member;
      }
      measured++;
      yield takesLossScale(role) ? member : { ...member, scale: 1 };
    }
  }

  /** Keeps the right one of each pair. */
  settle(tensors: Measured[]): Measured[] {
    const dropped = new Set(this.twins.map((place) => (this.hasGradients ? place : place + 1)));
    return tensors.filter((_, place) => !dropped.has(place));
  }
}
