/** What is worked out from a plan in order to show it. */

import { sumOf } from "../../support/collections.js";
import type { Plan, PlannedTensor } from "./schema.js";

export function plannedOf({ tensors }: Plan): PlannedTensor[] {
  return tensors.filter(({ kept }) => !kept);
}

export function countIn(tensors: readonly PlannedTensor[]): number {
  return sumOf(tensors, ({ count }) => count);
}

/** The narrowest cast that it can take. */
export function narrowestCast({ damage }: PlannedTensor): string {
  return Object.keys(damage)[0];
}

export function narrowestDamage(tensors: readonly PlannedTensor[]): number {
  return sumOf(tensors, (tensor) => tensor.damage[narrowestCast(tensor)]);
}

export function chosenDamage(tensors: readonly PlannedTensor[]): number {
  return sumOf(tensors, ({ cast, damage }) => damage[cast ?? ""]);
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

/** The value of `--bits` that gives exactly this plan. */
export function chosenBits({ sizes = [] }: Plan): string | undefined {
  return sizes.find(({ chosen, flag }) => chosen && flag === "--bits")?.value;
}
