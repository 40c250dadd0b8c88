/** Sums the optimizers' updates over the ranks, and over the parameters. */

import type { Update } from "../../read/recording/format.js";
import { greatest, groupBy, sumOf } from "../../support/collections.js";
import type { Run, UpdateTotal } from "./schema.js";

const TYPES = ["float16", "bfloat16"] as const;

export type UpdateStep = Run["updates"][number];

function kindOf({ optimizer, dtype, stateDtype, eps }: UpdateTotal): string {
  return `${optimizer}\0${dtype}\0${stateDtype}\0${eps}`;
}

function totalOf(updates: UpdateTotal[]): UpdateTotal {
  const [{ optimizer, dtype, stateDtype, eps }] = updates;
  const inType = (type: (typeof TYPES)[number]): UpdateTotal[typeof type] => ({
    lost: sumOf(updates, (update) => update[type].lost),
    vanished: sumOf(updates, (update) => update[type].vanished),
    nonFinite: sumOf(updates, (update) => update[type].nonFinite),
  });
  return {
    optimizer,
    dtype,
    stateDtype,
    count: sumOf(updates, ({ count }) => count),
    rate: greatest(updates, ({ rate }) => rate).rate,
    judgedRate: greatest(updates, ({ judgedRate }) => judgedRate).judgedRate,
    eps,
    size: sumOf(updates, ({ size }) => size),
    float16: inType("float16"),
    bfloat16: inType("bfloat16"),
  };
}

export function updatesAt(step: number, updates: Update[]): UpdateStep {
  const byName = groupBy(updates, (update) => `${update.name}\0${kindOf(update)}`);
  const parameters = [...byName.values()].map((shards) => ({ name: shards[0].name, ...totalOf(shards) }));
  return { step, totals: [...groupBy(parameters, kindOf).values()].map(totalOf), parameters };
}

function harmsAt(step: UpdateStep): { step: UpdateStep; kind: string; harm: number }[] {
  return step.totals.flatMap((total) => {
    const harms = TYPES.flatMap((type) => {
      const { lost, vanished, nonFinite } = total[type];
      // The sign is greatest at the first step that has any.
      return [lost / total.size, vanished / total.size, nonFinite, Math.sign(nonFinite)];
    });
    return harms.flatMap((harm, index) => (harm > 0 ? { step, kind: `${index}\0${kindOf(total)}`, harm } : []));
  });
}

/** Leaves each parameter's figures only at the first, the last and the worst of the steps, and returns those. */
export function thinUpdates(steps: UpdateStep[]): UpdateStep[] {
  const byKind = groupBy(steps.flatMap(harmsAt), ({ kind }) => kind);
  const worst = [...byKind.values()].map((alike) => greatest(alike, ({ harm }) => harm).step);
  for (const step of steps.slice(1, -1)) if (!worst.includes(step)) delete step.parameters;
  return steps.filter(({ parameters }) => parameters);
}
