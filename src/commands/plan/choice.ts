/** Spends a budget where it saves the most damage. */

import { greatest, sumOf } from "../../support/collections.js";

/** What one cast costs and does. */
export interface Option {
  bits: number;
  /** As it is stored, where a scale may take more than `bits` counts. */
  bytes: number;
  damage: number;
}

/** What a budget is counted in. */
export type Unit = "bits" | "bytes";

interface Upgrade<T> {
  /** The place of the menu that it is on. */
  menu: number;
  from: T;
  to: T;
}

/** Sums of bits are exact, but a budget is a product with a decimal fraction. */
const SLACK = 1 + 1e-12;

function savingOf(from: Option, to: Option, unit: Unit): number {
  return (from.damage - to.damage) / (to[unit] - from[unit]);
}

export function totalOf(options: readonly Option[]): Option {
  const sum = (field: keyof Option): number => sumOf(options, (option) => option[field]);
  return { bits: sum("bits"), bytes: sum("bytes"), damage: sum("damage") };
}

export function leastDamaging<T extends Option>(choices: T[][]): T[] {
  return greatest(choices, (options) => -totalOf(options).damage);
}

export function narrowestFirst<T extends Option>(options: readonly T[], unit: Unit): T[] {
  return options.toSorted((left, right) => left[unit] - right[unit] || left.damage - right.damage);
}

export function narrowestOf<T extends Option>(menus: readonly T[][], unit: Unit): T[] {
  return menus.map((options) => narrowestFirst(options, unit)[0]);
}

/** Each menu's steps along the lower convex hull of its options, with the best buys of all first. */
function upgradesOf<T extends Option>(menus: readonly T[][], unit: Unit): Upgrade<T>[] {
  const upgrades: (Upgrade<T> & { saving: number })[] = [];
  menus.forEach((options, menu) => {
    let [from] = narrowestFirst(options, unit);
    let saving = Infinity;
    for (;;) {
      const better = options.filter((option) => option[unit] > from[unit] && option.damage < from.damage);
      if (better.length === 0) return;
      const to = greatest(better, (option) => savingOf(from, option, unit));
      // Rounding must not sort a step before the one that it follows.
      saving = Math.min(saving, savingOf(from, to, unit));
      upgrades.push({ menu, from, to, saving });
      from = to;
    }
  });
  return upgrades.sort((left, right) => right.saving - left.saving);
}

/** From the narrowest choice on, each point is the least damage that its size allows. */
export function frontierOf(menus: readonly Option[][], unit: Unit): Option[] {
  const last = narrowestOf(menus, unit);
  const upgrades = upgradesOf(menus, unit);
  for (const { menu, to } of upgrades) last[menu] = to;
  // From the wide end, since taking large damages from each other would lose the small ones.
  const points = [totalOf(last)];
  for (const { from, to } of upgrades.reverse()) {
    const before = (field: keyof Option): number => points[points.length - 1][field] + (from[field] - to[field]);
    points.push({ bits: before("bits"), bytes: before("bytes"), damage: before("damage") });
  }
  return points.reverse();
}

/** Takes in turn each upgrade that still fits, and then whatever else the remainder buys. */
function spend<T extends Option>(
  menus: readonly T[][],
  upgrades: Upgrade<T>[],
  budget: number,
  unit: Unit,
): { chosen: T[]; missed?: Upgrade<T> } {
  const chosen = narrowestOf(menus, unit);
  let left = budget * SLACK - totalOf(chosen)[unit];
  const take = (menu: number, option: T): boolean => {
    const cost = option[unit] - chosen[menu][unit];
    if (cost > left) return false;
    left -= cost;
    chosen[menu] = option;
    return true;
  };
  let missed: Upgrade<T> | undefined;
  for (const upgrade of upgrades) {
    const { menu, to } = upgrade;
    if (to.damage < chosen[menu].damage && !take(menu, to)) missed ??= upgrade;
  }
  for (const { menu } of upgrades)
    for (const option of menus[menu]) if (option.damage < chosen[menu].damage) take(menu, option);
  return { chosen, missed };
}

/** One option from each menu, within `budget` in all, which the narrowest must not exceed. */
export function choose<T extends Option>(menus: readonly T[][], budget: number, unit: Unit): T[] {
  const upgrades = upgradesOf(menus, unit);
  const { chosen, missed } = spend(menus, upgrades, budget, unit);
  if (!missed) return chosen;
  // A tensor as large as an embedding may be worth more than all the small ones that left no room for it.
  return leastDamaging([chosen, spend(menus, [missed, ...upgrades], budget, unit).chosen]);
}

export function fitsBudget(menus: readonly Option[][], budget: number, unit: Unit): boolean {
  return totalOf(narrowestOf(menus, unit))[unit] <= budget * SLACK;
}
