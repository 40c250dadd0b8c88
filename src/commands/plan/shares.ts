/** What is worked out from a plan in order to show it. */

import { layerOf } from "../../model/layers.js";
import { withoutCommonStart } from "../../model/wrappers.js";
import { castLabel } from "../../numerics/casts.js";
import { sumOf } from "../../support/collections.js";
import { figure } from "../../support/text.js";
import type { Plan, PlannedTensor } from "./schema.js";

export function plannedOf({ tensors }: Plan): PlannedTensor[] {
  return tensors.filter(({ kept }) => !kept);
}

export function countIn(tensors: readonly PlannedTensor[]): number {
  return sumOf(tensors, ({ count }) => count);
}

/** The narrowest cast that it can take. */
function narrowestCast({ damage }: PlannedTensor): string {
  return Object.keys(damage)[0];
}

/** The cast that the shares of damage are measured in. */
export function narrowestLabel(plan: Plan): string {
  const ids = new Set(plannedOf(plan).map(narrowestCast));
  return ids.size === 1 ? castLabel([...ids][0]) : "the narrowest cast";
}

export function narrowestDamage(tensors: readonly PlannedTensor[]): number {
  return sumOf(tensors, (tensor) => tensor.damage[narrowestCast(tensor)]);
}

/** How many times the average value's damage a value of these does, in the narrowest cast. */
export function sensitivityOf(tensors: readonly PlannedTensor[], plannedCount: number): number {
  return (narrowestDamage(tensors) * plannedCount) / countIn(tensors);
}

/** Whether its cast takes more bits than the narrowest candidate. */
export function staysWide({ cast }: PlannedTensor, { casts }: Plan): boolean {
  return casts.some(({ id, bitsPerValue }) => id === cast && bitsPerValue > casts[0].bitsPerValue);
}

export function bitsText(bits: number): string {
  return String(Number(bits.toFixed(2)));
}

/** The value of `--bits` that gives exactly this plan, if it was chosen so. */
export function chosenBits({ sizes = [], bits }: Plan): string {
  return sizes.find(({ chosen, flag }) => chosen && flag === "--bits")?.value ?? bitsText(bits ?? 0);
}

/** As it was typed, without the rounding of `percent`. */
export function limitText(share: number): string {
  return `${Number((100 * share).toPrecision(12))}%`;
}

export function timesText(times: number): string {
  return times < 1 ? times.toFixed(2) : figure(times);
}

/** Without what nearly every name has, so that a narrow table keeps what tells them apart. */
export function shortName({ name }: PlannedTensor): string {
  return layerOf({ name: withoutCommonStart(name) });
}
