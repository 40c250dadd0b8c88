/** Spends a budget of bits where each saves the most damage. */

import { greatest, sumOf } from "../../support/collections.js";

/** What one cast costs and does. */
export interface Option {
  bits: number;
  damage: number;
}

interface Upgrade<T> {
  /** The place of the menu that it is on. */
  menu: number;
  from: T;
  to: T;
}

/** Sums of bits are exact, but a budget is a product with a decimal fraction. */
const SLACK = 1 + 1e-12;

function savingPerBit(from: Option, to: Option): number {
  return (from.damage - to.damage) / (to.bits - from.bits);
}

export function narrowestOf<T extends Option>(options: readonly T[]): T {
  return options.toSorted((left, right) => left.bits - right.bits || left.damage - right.damage)[0];
}

/** Each menu's steps along the lower convex hull of its options, with the best buys of all first. */
function upgradesOf<T extends Option>(menus: readonly T[][]): Upgrade<T>[] {
  const upgrades: (Upgrade<T> & { saving: number })[] = [];
  menus.forEach((options, menu) => {
    let from = narrowestOf(options);
    let saving = Infinity;
    for (;;) {
      const better = options.filter(({ bits, damage }) => bits > from.bits && damage < from.damage);
      if (better.length === 0) return;
      const to = greatest(better, (option) => savingPerBit(from, option));
      // Rounding must not sort a step before the one that it follows.
      saving = Math.min(saving, savingPerBit(from, to));
      upgrades.push({ menu, from, to, saving });
      from = to;
    }
  });
  return upgrades.sort((left, right) => right.saving - left.saving);
}

/** From the narrowest choice on, each point is the least damage that its bits allow. */
export function frontierOf(menus: readonly Option[][]): Option[] {
  const last = menus.map(narrowestOf);
  const upgrades = upgradesOf(menus);
  for (const { menu, to } of upgrades) last[menu] = to;
  // From the wide end, since taking large damages from each other would lose the small ones.
  const points = [{ bits: sumOf(last, ({ bits }) => bits), damage: sumOf(last, ({ damage }) => damage) }];
  for (const { from, to } of upgrades.reverse()) {
    const { bits, damage } = points[points.length - 1];
    points.push({ bits: bits - (to.bits - from.bits), damage: damage + (from.damage - to.damage) });
  }
  return points.reverse();
}

/** Takes in turn each upgrade that still fits, and then whatever else the remainder buys. */
function spend<T extends Option>(
  menus: readonly T[][],
  upgrades: Upgrade<T>[],
  budget: number,
): { chosen: T[]; missed?: Upgrade<T> } {
  const chosen = menus.map(narrowestOf);
  let left = budget * SLACK - sumOf(chosen, ({ bits }) => bits);
  const take = (menu: number, option: T): boolean => {
    const cost = option.bits - chosen[menu].bits;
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

/** One option from each menu, within `budget` bits in all, which the narrowest must not exceed. */
export function choose<T extends Option>(menus: readonly T[][], budget: number): T[] {
  const upgrades = upgradesOf(menus);
  const { chosen, missed } = spend(menus, upgrades, budget);
  if (!missed) return chosen;
  // A tensor as large as an embedding may be worth more than all the small ones that left no room for it.
  const other = spend(menus, [missed, ...upgrades], budget).chosen;
  return greatest([chosen, other], (choice) => -sumOf(choice, ({ damage }) => damage));
}

export function fitsBudget(menus: readonly Option[][], budget: number): boolean {
  return sumOf(menus, (options) => narrowestOf(options).bits) <= budget * SLACK;
}
