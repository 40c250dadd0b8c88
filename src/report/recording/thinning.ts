/**
 * Chooses what the report of a long run retains. Each limit holds one figure of one tensor, so the step at which that
 * figure is worst decides for all the steps: the gate's verdict is that of the whole run, under any limits.
 */

import type { Cast } from "../../numerics/casts.js";
import { greatest } from "../../support/collections.js";
import { baselineViolations } from "../gate/baseline.js";
import { tensorViolations } from "../gate/gate.js";
import { type GateSettings, hasGate, violationKey } from "../gate/limits.js";
import { type Scaled, windowSetters } from "../loss-scale.js";
import { bearsRounding, hasOverflowed } from "../noise.js";
import { isGradient } from "../roles.js";
import type { Tensor, Violation } from "../schema.js";
import {
  countsAsNonFinite,
  hasNonFinite,
  isForward,
  isJudged,
  isNarrowed,
  nonFiniteIn,
  scaledAmax,
} from "../selection.js";
import { countedIn } from "./census.js";
import type { Draft } from "./estimating.js";
import type { Census } from "./schema.js";

/** One result over the steps. */
interface History {
  first: Tensor;
  last: Tensor;
  /** For each harm, the most so far, and the first tensor that had it. */
  most: number[];
  worst: (Tensor | undefined)[];
  /** By cast and limit. */
  faults?: Map<string, Fault>;
}

interface Fault {
  first: Violation;
  tensor: Tensor;
  times: number;
}

export interface Thinned {
  drafts: Draft[];
  omitted: Census;
  /** By step. */
  omittedNonFinite: Map<number, number>;
  /** By `violationKey`: how often each violation comes at the steps that are omitted. */
  repeats: Map<string, number>;
}

const holdsNonFinite = ({ nan, inf }: Tensor): boolean => nan + inf > 0;
const isAllZero = ({ count, zeros }: Tensor): boolean => count > 0 && zeros === count;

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
    const error = overflowOnly && !hasOverflowed(tensor, stats) ? 0 : (stats.error?.l2 ?? Infinity);
    note(stats.overflow / tensor.nonzero);
    note(overflowOnly ? 0 : stats.underflow / tensor.nonzero);
    note(overflowOnly ? 0 : stats.subnormal / tensor.nonzero);
    note(error);
    note(bearsRounding(constant, stats) ? 0 : error);
  }
}

function harmCount(casts: readonly Cast[]): number {
  return 5 + 5 * casts.length;
}

export class Thinning {
  private readonly histories = new Map<string, History>();
  /** Those that speak for their step. */
  private readonly ofSteps: Tensor[] = [];
  /** The chart of the forward pass shows one step whole: the first to overflow a cast, or that with the largest value. */
  private readonly overflowing = new Map<Cast, readonly Tensor[]>();
  private largest = { maxAbs: -1, forward: [] as readonly Tensor[] };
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
        const length = harmCount(scaled.casts);
        history = { first: tensor, last: tensor, most: Array(length).fill(0), worst: Array(length).fill(undefined) };
        this.histories.set(tensor.name, history);
      }
      history.last = tensor;
      noteHarms(history, tensor, scaled);
    }
    const largest = greatest(listed, (tensor) => (isNarrowed(tensor) ? tensor.maxAbs : -1));
    this.ofSteps.push(largest, ...windowSetters(scaled), ...NOTABLE.flatMap((test) => listed.find(test) ?? []));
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
      const history = this.histories.get(violation.name) as History;
      const { last: tensor } = history;
      const kind = `${violation.cast}/${violation.limit}`;
      history.faults ??= new Map();
      const fault = history.faults.get(kind) ?? { first: violation, tensor, times: 0 };
      history.faults.set(kind, fault);
      fault.times++;
      this.faultsOf.set(tensor, [...(this.faultsOf.get(tensor) ?? []), fault]);
    }
  }

  close(): Thinned {
    const histories = [...this.histories.values()];
    const faults = histories.flatMap((history) => [...(history.faults?.values() ?? [])]);
    const retained = new Set([
      ...histories.flatMap(({ first, last, worst }) => [
        first,
        last,
        ...worst.filter((tensor) => tensor !== undefined),
      ]),
      ...faults.map(({ tensor }) => tensor),
      ...this.ofSteps,
      ...[this.largest.forward, ...this.overflowing.values()].flat(),
    ]);
    const drafts = ([...retained] as Draft[]).sort((left, right) => left.step - right.step || left.place - right.place);
    const omittedNonFinite = new Map(this.nonFinite);
    for (const draft of drafts) {
      omittedNonFinite.set(draft.step, (omittedNonFinite.get(draft.step) ?? 0) - nonFiniteIn([draft]));
      for (const fault of this.faultsOf.get(draft) ?? []) fault.times--;
    }
    const repeats = new Map(faults.map(({ first, times }) => [violationKey(first), times]));
    return { drafts, omitted: countedIn(drafts, this.census, -1), omittedNonFinite, repeats };
  }
}
