/**
 * Chooses what the report of a long run retains. Each limit holds one figure of one tensor, so the step at which that
 * figure is worst decides for all the steps: the gate's verdict is that of the whole run, under any limits.
 */

import type { Cast } from "../../numerics/casts.js";
import { greatest, groupBy } from "../../support/collections.js";
import { baselineViolations } from "../gate/baseline.js";
import { tensorViolations } from "../gate/gate.js";
import { type GateSettings, hasGate, violationKey } from "../gate/limits.js";
import { type Scaled, windowSetters } from "../loss-scale.js";
import { isGradient } from "../roles.js";
import type { Tensor, Violation } from "../schema.js";
import {
  bearsRounding,
  countsAsNonFinite,
  hasNonFinite,
  holdsNonFinite,
  isAllZero,
  isForward,
  isJudged,
  isNarrowed,
  isNoise,
  nonFiniteIn,
  scaledAmax,
} from "../selection.js";
import { countedIn } from "./census.js";
import type { Draft } from "./estimating.js";
import type { Run } from "./schema.js";

/** One result over the steps. */
interface History {
  first: Tensor;
  last: Tensor;
  /** For each harm, the most so far, and the first tensor that had it. */
  most: number[];
  worst: Tensor[];
}

/** One result's breaches of one limit in one cast. */
interface Fault {
  first: Violation;
  times: number;
}

/** The findings list the steps that have one of these, and name the first. */
const NOTABLE: ((tensor: Tensor) => boolean | undefined)[] = [
  countsAsNonFinite,
  (tensor) => holdsNonFinite(tensor) && !tensor.saturates,
  (tensor) => tensor.stepSkipped,
  (tensor) => tensor.stepSkipped && holdsNonFinite(tensor),
  (tensor) => tensor.role === "gradients" && isJudged(tensor) && isAllZero(tensor),
  (tensor) => isGradient(tensor) && isJudged(tensor),
];

/** Notes every figure that a limit can hold, where it is the result's worst so far. */
function noteHarms({ most, worst }: History, tensor: Tensor, scaled: Scaled): void {
  let place = 0;
  const note = (harm: number): void => {
    if (place === most.length) most.push(0);
    if (harm > most[place]) {
      most[place] = harm;
      worst[place] = tensor;
    }
    place++;
  };
  note(Number(countsAsNonFinite(tensor)));
  note(tensor.maxAbs);
  if (!isJudged(tensor)) return;
  note(scaledAmax(tensor, scaled));
  note(Number(isAllZero(tensor)));
  note(Number(scaled.negligible.has(tensor)));
  const overflowOnly = scaled.overflowOnly.has(tensor);
  const constant = scaled.constants.get(tensor);
  for (const { id } of scaled.casts) {
    const stats = tensor.casts[id];
    const error = isNoise(tensor, stats, scaled) ? 0 : (stats.error?.l2 ?? Infinity);
    note(stats.overflow / tensor.nonzero);
    note(overflowOnly ? 0 : stats.underflow / tensor.nonzero);
    note(overflowOnly ? 0 : stats.subnormal / tensor.nonzero);
    note(error);
    note(bearsRounding(constant, stats) ? 0 : error);
  }
}

export class Thinning {
  private readonly histories = new Map<string, History>();
  /** Those that speak for their step, or had a fault first. */
  private readonly notable: Tensor[] = [];
  /** The chart of the forward pass shows one step whole: the first to overflow a cast, or that with the largest value. */
  private readonly overflowing = new Map<Cast, readonly Tensor[]>();
  private largest = { maxAbs: -1, forward: [] as readonly Tensor[] };
  private readonly faults = new Map<string, Fault>();
  private readonly faultsOf = new WeakMap<Tensor, Fault[]>();
  private readonly nonFinite = new Map<number, number>();
  private census = countedIn([]);

  constructor(private readonly gate: GateSettings) {}

  /** How many results there are, each counted once. */
  get names(): number {
    return this.histories.size;
  }

  add(step: number, scaled: Scaled): void {
    const { listed } = scaled;
    for (const tensor of listed) {
      let history = this.histories.get(tensor.name);
      if (!history) {
        history = { first: tensor, last: tensor, most: [], worst: [] };
        this.histories.set(tensor.name, history);
      }
      history.last = tensor;
      noteHarms(history, tensor, scaled);
    }
    const largest = greatest(listed, (tensor) => (isNarrowed(tensor) ? tensor.maxAbs : -1));
    this.notable.push(largest, ...windowSetters(scaled), ...NOTABLE.flatMap((test) => listed.find(test) ?? []));
    this.addForward(scaled);
    this.addFaults(scaled);
    this.nonFinite.set(step, nonFiniteIn(listed));
    this.census = countedIn(listed, this.census);
  }

  private addForward({ listed, casts }: Scaled): void {
    const forward = listed.filter(isForward);
    const maxAbs = forward.reduce((most, tensor) => Math.max(most, tensor.maxAbs), -1);
    if (maxAbs > this.largest.maxAbs) this.largest = { maxAbs, forward };
    for (const cast of casts.filter((cast) => !this.overflowing.has(cast))) {
      if (forward.some((tensor) => tensor.casts[cast.id].overflow > 0 || hasNonFinite(tensor)))
        this.overflowing.set(cast, forward);
    }
  }

  private addFaults(scaled: Scaled): void {
    const { gate } = this;
    if (!hasGate(gate)) return;
    const regressions = gate.baseline ? baselineViolations(gate.baseline, scaled) : [];
    for (const violation of [...tensorViolations(scaled, gate), ...regressions]) {
      const { name, cast, limit } = violation;
      const { last: tensor } = this.histories.get(name) as History;
      const kind = `${cast}/${limit}/${name}`;
      const fault = this.faults.get(kind) ?? { first: violation, times: 0 };
      if (fault.times++ === 0) this.notable.push(tensor);
      this.faults.set(kind, fault);
      this.faultsOf.set(tensor, [...(this.faultsOf.get(tensor) ?? []), fault]);
    }
  }

  /** Gives what is retained. `run` is told what is omitted, and `repeats` how often each violation comes there. */
  close(run: Run, repeats: Map<string, number>): Draft[] {
    const ofResults = [...this.histories.values()].flatMap(({ first, last, worst }) => worst.concat(first, last));
    const retained = new Set([ofResults, this.notable, this.largest.forward, ...this.overflowing.values()].flat());
    const drafts = ([...retained] as Draft[]).sort((left, right) => left.step - right.step || left.place - right.place);
    run.omitted = countedIn(drafts, this.census, -1);
    const byStep = groupBy(drafts, ({ step }) => step);
    for (const own of run.steps) {
      const omitted = (this.nonFinite.get(own.step) ?? 0) - nonFiniteIn(byStep.get(own.step) ?? []);
      if (omitted > 0) own.omittedNonFinite = omitted;
    }
    for (const fault of drafts.flatMap((draft) => this.faultsOf.get(draft) ?? [])) fault.times--;
    for (const { first, times } of this.faults.values()) repeats.set(violationKey(first), times);
    return drafts;
  }
}
