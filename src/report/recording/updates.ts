/** Sums the optimizers' updates over the ranks, and over the parameters. */

import type { Update } from "../../read/recording/format.js";
import { groupBy, sumOf } from "../../support/collections.js";
import type { Run, UpdateTotal } from "./schema.js";

const TYPES = ["float16", "bfloat16"] as const;

type UpdateStep = Run["updates"][number];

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
  const largest = (field: "rate" | "judgedRate"): number =>
    updates.reduce((most, update) => Math.max(most, update[field]), -Infinity);
  return {
    optimizer,
    dtype,
    stateDtype,
    count: sumOf(updates, ({ count }) => count),
    rate: largest("rate"),
    judgedRate: largest("judgedRate"),
    eps,
    size: sumOf(updates, ({ size }) => size),
    float16: inType("float16"),
    bfloat16: inType("bfloat16"),
  };
}

function harmsOf(total: UpdateTotal): number[] {
  return TYPES.flatMap((type) => {
    const { lost, vanished, nonFinite } = total[type];
    // The sign is greatest at the first step that has any.
    return [lost / total.size, vanished / total.size, nonFinite, Math.sign(nonFinite)];
  });
}

export class Updates {
  readonly steps: UpdateStep[] = [];
  /** By the kind of total and the harm. */
  private readonly worst = new Map<string, { harm: number; step: UpdateStep }>();
  private detailed: UpdateStep[] = [];

  /** A thinned run keeps each parameter's figures only at the first, the last and the worst steps. */
  constructor(private readonly isThinned: boolean) {}

  add(step: number, updates: Update[]): void {
    if (updates.length === 0) return;
    const byName = groupBy(updates, (update) => `${update.name}\0${kindOf(update)}`);
    const parameters = [...byName.values()].map((shards) => ({ name: shards[0].name, ...totalOf(shards) }));
    const added = { step, totals: [...groupBy(parameters, kindOf).values()].map(totalOf), parameters };
    this.steps.push(added);
    if (this.isThinned) this.thin(added);
  }

  private thin(last: UpdateStep): void {
    for (const total of last.totals) {
      for (const [index, harm] of harmsOf(total).entries()) {
        const key = `${index}\0${kindOf(total)}`;
        if (harm > (this.worst.get(key)?.harm ?? 0)) this.worst.set(key, { harm, step: last });
      }
    }
    const kept = new Set([this.steps[0], last, ...[...this.worst.values()].map(({ step }) => step)]);
    for (const step of this.detailed) if (!kept.has(step)) delete step.parameters;
    this.detailed = [...kept];
  }
}
