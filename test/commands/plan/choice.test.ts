import fc from "fast-check";
import { expect, test } from "vitest";
import { choose, frontierOf, narrowestOf } from "../../../src/commands/plan/choice.js";

const option = fc.record({ bits: fc.integer({ min: 1, max: 40 }), damage: fc.nat(100) });
const anyMenus = fc.array(fc.array(option, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 5 });

const sum = (options, field) => options.reduce((total, next) => total + next[field], 0);

/** By trying every choice. */
function leastDamage(menus, budget) {
  const choices = menus.reduce((all, menu) => all.flatMap((choice) => menu.map((next) => [...choice, next])), [[]]);
  return Math.min(...choices.filter((choice) => sum(choice, "bits") <= budget).map((choice) => sum(choice, "damage")));
}

test("no choice has less damage than a point of the frontier within its bits", () => {
  fc.assert(
    fc.property(anyMenus, (menus) => {
      const frontier = frontierOf(menus, "bits");
      expect(frontier.map(({ damage }) => damage)).toEqual(frontier.map(({ bits }) => leastDamage(menus, bits)));
      expect(frontier.at(-1).damage).toBe(leastDamage(menus, Infinity));
    }),
  );
});

test("a choice keeps to its budget, and is at least as good as the frontier below it", () => {
  fc.assert(
    fc.property(anyMenus, fc.nat(80), (menus, spare) => {
      const budget = sum(narrowestOf(menus, "bits"), "bits") + spare;
      const chosen = choose(menus, budget, "bits");
      expect(sum(chosen, "bits")).toBeLessThanOrEqual(budget);
      expect(sum(chosen, "damage")).toBeLessThanOrEqual(
        frontierOf(menus, "bits").findLast(({ bits }) => bits <= budget).damage,
      );
    }),
  );
});

test("a small tensor that is the better buy does not crowd out a large one that saves far more", () => {
  const menu = (size, damage) => [
    { bits: size, damage },
    { bits: 2 * size, damage: 0 },
  ];
  expect(sum(choose([menu(1, 2), menu(100, 100)], 201, "bits"), "damage")).toBe(2);
});
