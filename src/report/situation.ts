/** What the choice, the findings and the renderers all need to know about the measured tensors. */

import { type Cast, parseCast } from "../numerics/casts.js";
import { byFrequency, greatest, groupBy } from "../support/collections.js";
import { byCodePoint } from "../support/text.js";
import { commonestScale, lossScaleWindow, NARROWEST_USABLE_WINDOW, type Window, widthOf } from "./advice/loss-scale.js";
import { constantOf } from "./constants.js";
import { quantisedTypeOf } from "./coverage.js";
import { isSmallResult, negligibleGradients } from "./noise.js";
import { isGradient, type Role } from "./roles.js";
import type { Report, Tensor } from "./schema.js";
import { byStep } from "./steps.js";

export interface Step {
  step: number;
  /** All of them, judged or not. */
  tensors: Tensor[];
  /** Over the step's gradients. */
  window?: Window;
}

/** What a situation is worked out from. A report has it all. */
export interface Facts extends Pick<Report, "skipped" | "recordings"> {
  tensors: readonly Tensor[];
  casts: Cast[];
  scale: number;
  budget: number;
}

export interface Situation extends Omit<Facts, "tensors"> {
  /** In the report's order, which for a recording is that of execution. */
  listed: readonly Tensor[];
  /** By step, file and name, so that nothing depends on the order in which inputs were given or reports merged. */
  sorted: Tensor[];
  /** Those of `sorted` that the choice and the gate look at. */
  tensors: Tensor[];
  /** Those that the choice is made for. Optimizer state and constants take part only if there is nothing else. */
  deciding: Tensor[];
  /** The same without a model's biases and norms, which nobody quantises. */
  quantisable: Tensor[];
  /** The schemes in which a quantised model is stored, the commonest first. Empty for any other input. */
  storedAs: string[];
  /** What each constant is, such as "rotary frequencies". What is computed from one, such as its gradient, is none. */
  constants: Map<Tensor, string>;
  /** What follows a NaN or Inf in a run says nothing of any format. */
  isBrokenRun: boolean;
  roles: Set<Role>;
  negligible: Set<Tensor>;
  /** The negligible gradients, and a recording's small results. */
  overflowOnly: Set<Tensor>;
  /** FP16's, over the gradients or, with none, over the tensors of unknown role. It spans every step. */
  window?: Window;
  steps: Step[];
  hasGradients: boolean;
  /** False when it covers only the few unknown tensors, such as buffers, among others that are no gradients. */
  windowApplies: boolean;
  /** Whether an FP16 cast is selected at all. */
  hasFp16: boolean;
  /** The window, if the choice may use it: the run's, or with steps each step's own, is wide enough. */
  usableWindow?: Window;
}

export function isJudged({ keptWide, stepSkipped, saturates }: Tensor): boolean {
  return !keptWide && !stepSkipped && !saturates;
}

/** A NaN spoils a run in any type. Only a step that a GradScaler skipped is meant to have some. */
export function countsAsNonFinite(tensor: Tensor): boolean {
  return isJudged(tensor) ? tensor.nan + tensor.inf > 0 : tensor.nan > 0 && !tensor.stepSkipped;
}

/** The loss scale at which the tensor's figures were taken. */
export function scaleOf(tensor: Pick<Tensor, "scale">, { scale }: { scale: number }): number {
  return tensor.scale ?? scale;
}

/** A gradient, or a tensor of unknown role that `--scale` took for one. The advice must suit what the gate would see. */
export function followsLossScale(tensor: Tensor, facts: { scale: number }): boolean {
  return isGradient(tensor) || (tensor.role === "unknown" && scaleOf(tensor, facts) !== 1);
}

/** Unless a scale is given, a recording's gradients are cast at one of our choosing, which a scaler would move. */
export function isAtChosenScale(tensor: Tensor): boolean {
  return tensor.estimated === true && tensor.scale !== undefined && isGradient(tensor);
}

function constantsAmong(tensors: Tensor[]): Situation["constants"] {
  const constants = new Map<Tensor, string>();
  for (const tensor of tensors) {
    const kind = (tensor.role === "weights" || tensor.role === "unknown") && constantOf(tensor);
    if (kind) constants.set(tensor, kind);
  }
  return constants;
}

/** A bias, a norm's weight or the like, under however many axes of length 1. */
export function isWeightVector({ role, shape, estimated }: Tensor): boolean {
  return role === "weights" && !estimated && shape.filter((length) => length > 1).length < 2;
}

/** All of them, if none would be left. */
function without(tensors: Tensor[], isLeftOut: (tensor: Tensor) => boolean): Tensor[] {
  const rest = tensors.filter((tensor) => !isLeftOut(tensor));
  return rest.length > 0 && rest.length < tensors.length ? rest : tensors;
}

/** The tensors that a cast is judged by. */
export function decidingFor({ format }: Cast, { deciding, quantisable }: Situation): Tensor[] {
  return format.storageBits <= 8 ? quantisable : deciding;
}

function inFixedOrder(left: Tensor, right: Tensor): number {
  if (left.step !== right.step) return byStep(left, right);
  return left.file === right.file ? byCodePoint(left.name, right.name) : byCodePoint(left.file, right.file);
}

function stepsOf(sorted: Tensor[], windowOver: (judged: Tensor[]) => Window | undefined): Step[] {
  const stepped = sorted.filter(({ step }) => step !== undefined);
  return [...groupBy(stepped, ({ step }) => String(step))].map(([step, tensors]) => ({
    step: Number(step),
    tensors,
    window: windowOver(tensors.filter(isJudged)),
  }));
}

/** What a dynamic scaler has to work with: each step's window or, without steps, the one there is. */
export function stepWindows({ steps, window, tensors }: Pick<Situation, "steps" | "window" | "tensors">): Window[] {
  const own = steps.flatMap((step) => step.window ?? []);
  // A gradient without a step could be of any of them.
  const isByStep = own.length > 1 && tensors.every((tensor) => tensor.step !== undefined || !isGradient(tensor));
  return isByStep || !window ? own : [window];
}

export function situationOf(facts: Facts): Situation {
  const sorted = facts.tensors.toSorted(inFixedOrder);
  const tensors = sorted.filter(isJudged);
  const negligible = negligibleGradients(tensors);
  const overflowOnly = new Set([...negligible, ...tensors.filter(isSmallResult)]);
  const hasGradients = tensors.some(isGradient);
  const scaledAmong = (some: Tensor[]): Tensor[] =>
    hasGradients ? some.filter((tensor) => followsLossScale(tensor, facts)) : [];
  const scalable = hasGradients ? scaledAmong(tensors) : tensors.filter(({ role }) => role === "unknown");
  const halves = facts.casts.filter(({ name, scaling }) => name === "fp16" && !scaling);
  const hasFp16 = halves.length > 0;
  const candidates = (hasFp16 ? halves : [parseCast("fp16")]).flatMap(
    (cast) => lossScaleWindow(scalable, cast, overflowOnly) ?? [],
  );
  const window: Window | undefined = greatest(candidates, widthOf);
  const steps = stepsOf(sorted, (own) => window && lossScaleWindow(scaledAmong(own), window.cast, overflowOnly));
  const windows = stepWindows({ steps, window, tensors });
  if (window && widthOf(window) < 0 && windows.length > 1) window.log2Recommended = commonestScale(windows).log2Scale;
  const usable = hasGradients && hasFp16 && windows.every((own) => widthOf(own) >= NARROWEST_USABLE_WINDOW);
  const roles = new Set(sorted.map(({ role }) => role));
  const constants = constantsAmong(tensors);
  const outsideOptimizer = without(tensors, ({ role }) => role === "optimizer-state");
  const deciding = without(outsideOptimizer, (tensor) => constants.has(tensor));
  const isModel = deciding.every(({ role, estimated }) => (role === "weights" || role === "unknown") && !estimated);
  const schemes = isModel ? deciding.flatMap((tensor) => quantisedTypeOf(tensor) ?? []) : [];
  return {
    ...facts,
    listed: facts.tensors,
    sorted,
    tensors,
    deciding,
    quantisable: without(deciding, isWeightVector),
    storedAs: byFrequency(schemes).map(([scheme]) => scheme),
    constants,
    isBrokenRun: sorted.some((tensor) => tensor.estimated && countsAsNonFinite(tensor)),
    roles,
    negligible,
    overflowOnly,
    window,
    steps,
    hasGradients,
    windowApplies: hasGradients || roles.size === 1,
    hasFp16,
    usableWindow: usable ? window : undefined,
  };
}

/** The scale to use for a gradient: the run's if one suits every step, and otherwise its own step's. */
export function recommendedLog2Scale(tensor: Tensor, { window, steps }: Situation): number {
  const own = window && widthOf(window) < 0 ? steps.find(({ step }) => step === tensor.step)?.window : undefined;
  return (own ?? window)?.log2Recommended ?? 0;
}

/** Every renderer needs the situation, and it takes a sort and several passes over the tensors. */
const situations = new WeakMap<Report, Situation>();

export function withSituation(report: Report, situation: Situation): Report {
  situations.set(report, situation);
  return report;
}

export function situationOfReport(report: Report): Situation {
  const known = situations.get(report);
  if (known) return known;
  const { tensors, skipped, recordings, scale, advice } = report;
  const casts = report.casts.map(({ id }) => parseCast(id));
  const situation = situationOf({ tensors, skipped, recordings, casts, scale, budget: advice.budget });
  // The gate may have moved it.
  if (situation.window && advice.lossScale) situation.window.log2Recommended = advice.lossScale.log2Recommended;
  situations.set(report, situation);
  return situation;
}
