/** From the replays of a module's calls to its verdict in each recipe. */

import type { RecipeId } from "../../numerics/recipes.js";
import type { Measured, OutputError, Replayed, TriedCall } from "../../read/recording/replay.js";
import { greatest } from "../../support/collections.js";
import type { Violation } from "../schema.js";
import type { Fault, Fix, TriedRecipe } from "./schema.js";
import type { OutputLimits } from "./settings.js";
import type { Training } from "./training.js";
import { errorText, exceptionText, keptText, nameText, overLimitText } from "./wording.js";

interface Judged {
  /** Infinity if it broke. */
  error: number;
  fault?: Fault;
}

function isDiscrete({ kind }: OutputError): boolean {
  return kind === "integer" || kind === "shape";
}

/** The one that gives a replay its error. Integers within their limit do so only where there is nothing else. */
export function worstOutput(outputs: OutputError[], { discrete }: OutputLimits): OutputError {
  const counting = outputs.filter((output) => !isDiscrete(output) || output.error > discrete);
  return greatest(counting.length > 0 ? counting : outputs, ({ error }) => error);
}

/** A bare tensor is called "output". */
function where(name: string): string {
  return name === "output" ? "" : ` in ${nameText(name)}`;
}

function brokenFault(broke: NonNullable<Measured["broke"]>, { error: allowed }: OutputLimits): Fault {
  if (broke.cause === "raised") {
    const message = `the call raises ${exceptionText(broke.message).replace(/\.$/, "")}`;
    return { code: "raised", allowed, found: null, message, ...(broke.site && { site: broke.site }) };
  }
  const message = `the call gives ${broke.cause === "nan" ? "NaN" : "Inf"}${where(broke.output)}`;
  return { code: "non-finite", allowed, found: null, message };
}

function overLimitFault(worst: OutputError, limits: OutputLimits): Fault | undefined {
  const allowed = isDiscrete(worst) ? limits.discrete : limits.error;
  if (worst.error <= allowed) return undefined;
  const subject = isDiscrete(worst) ? "the share of outputs that differ" : "the output error";
  const named = worst.kind === "measure" ? "your measure" : `${subject}${where(worst.name)}`;
  const message = `${named} is ${overLimitText(worst.error, allowed)}`;
  return { code: isDiscrete(worst) ? "integers" : "over-limit", allowed, found: worst.error, message };
}

/** By the limits alone, which is also how a fix is judged. */
function judgeMeasured({ broke, outputs }: Measured, limits: OutputLimits): Judged {
  if (broke) return { error: Infinity, fault: brokenFault(broke, limits) };
  const worst = worstOutput(outputs, limits);
  // A limit that was given would hold nothing in a call that returns only integers, unless it held those.
  const discrete = !limits.avoidable && outputs.every(isDiscrete) ? limits.error : limits.discrete;
  return worst ? { error: worst.error, fault: overLimitFault(worst, { ...limits, discrete }) } : { error: 0 };
}

function avoidableFault({ outputs, fix }: Replayed, { avoidable }: OutputLimits): Fault | undefined {
  if (!avoidable || !fix || fix.weightShare >= avoidable.weightShare) return undefined;
  const after = (name: string): number => fix.outputs.find((output) => output.name === name)?.error ?? Infinity;
  const isAvoidable = ({ name, kind, error }: OutputError): boolean =>
    kind !== "logits" && error > avoidable.error && after(name) * avoidable.gain <= error;
  const worst = greatest(outputs.filter(isAvoidable), ({ error }) => error);
  if (!worst) return undefined;
  const message =
    `the output error of ${errorText(worst.error)}${where(worst.name)} is avoidable: ` +
    `it is ${errorText(after(worst.name))} with ${keptText(fix)} in FP32`;
  return { code: "avoidable", allowed: avoidable.error, found: worst.error, message };
}

/** A source that alone gives Inf, in a call that gave none. What the clamp costs depends on the input, so any error counts. */
function clampedFault({ blame }: Replayed, found: number): Fault | undefined {
  const source = blame?.find(({ error }) => error === null);
  if (!source) return undefined;
  const message = `${nameText(source.name)} overflows and the code clamps it, which costs ${errorText(found)} on this input`;
  return { code: "clamped-overflow", allowed: 0, found, message };
}

function judgeReplay(replayed: Replayed, limits: OutputLimits): Judged {
  const judged = judgeMeasured(replayed, limits);
  const isMended = replayed.fix && !judgeMeasured(replayed.fix, limits).fault;
  if (judged.fault || !limits.avoidable || !isMended) return judged;
  const fault = clampedFault(replayed, judged.error) ?? avoidableFault(replayed, limits);
  return { error: Math.max(judged.error, fault?.found ?? 0), fault };
}

type Attempt = Replayed & Judged & { step: number };

const BREAKING: Fault["code"][] = ["non-finite", "raised", "non-finite-weights"];
/** The limit of the gate that each fault breaks. */
export const FAULT_LIMITS: Record<Fault["code"], Violation["limit"]> = {
  "non-finite": "outputError",
  raised: "outputError",
  "over-limit": "outputError",
  avoidable: "outputError",
  "clamped-overflow": "outputError",
  integers: "outputError",
  "loss-scale": "lossScale",
  "lost-updates": "lostUpdates",
  "vanished-state": "optimizerState",
  "non-finite-weights": "optimizerState",
};

/** Only these can be mended by keeping something in FP32. */
export function isOfTheOutput({ code }: Fault): boolean {
  return FAULT_LIMITS[code] === "outputError";
}

export function holdsWithFix({ faults, fix }: TriedRecipe): boolean {
  return faults.every((fault) => fix !== null && isOfTheOutput(fault));
}

/** An avoidable error of 2% is a fault, where 3% on another call may be none. */
function worstAttempt(attempts: Attempt[]): Attempt | undefined {
  const faulty = attempts.filter(({ fault }) => fault);
  return greatest(faulty.length > 0 ? faulty : attempts, ({ error }) => error);
}

function largest(figures: (number | null)[]): number | null {
  return greatest(figures, (figure) => figure ?? -Infinity) ?? null;
}

/** A model's fix grows from call to call, so the last holds them all. It counts only if it mended every faulty call. */
function fixOf(own: Attempt[], modelCalls: readonly TriedCall[], limits: OutputLimits): Fix | null {
  const last = modelCalls.flatMap(({ recipes }) => recipes).findLast(({ id, fix }) => id === own[0].id && fix)?.fix;
  if (!last || !own.some(({ fault }) => fault) || own.some(({ fault, fix }) => fault && !fix)) return null;
  const replays = own.flatMap(({ fix }) => (fix ? { ...judgeMeasured(fix, limits), share: fix.weightShare } : []));
  if (replays.some(({ fault }) => fault)) return null;
  const { modules, inputs, lines, code } = last;
  const { error } = greatest(replays, (replay) => replay.error);
  return { modules, inputs, lines, error, code, weightShare: greatest(replays, ({ share }) => share).share };
}

function verdictOf(faults: Fault[]): TriedRecipe["verdict"] {
  if (faults.some(({ code }) => BREAKING.includes(code))) return "breaks";
  return faults.length > 0 ? "degraded" : "holds";
}

/** Undefined if none of a module's calls was replayed in the recipe. `modelCalls` are those of every part of its model. */
export function judgeRecipe(
  id: RecipeId,
  calls: readonly TriedCall[],
  modelCalls: readonly TriedCall[],
  limits: OutputLimits,
  training: Training | undefined,
): TriedRecipe | undefined {
  const attempts = calls.flatMap(({ step, recipes }): Attempt[] =>
    recipes.filter((one) => one.id === id).map((replayed) => ({ ...replayed, ...judgeReplay(replayed, limits), step })),
  );
  const worst = worstAttempt(attempts);
  if (!worst) return undefined;
  const blamed = worstAttempt(attempts.filter(({ blame }) => blame))?.blame;
  const faults = [...(training?.faults ?? [])];
  if (worst.fault) {
    const site = worst.fault.site ?? blamed?.at(0)?.site;
    faults.unshift({ ...worst.fault, step: worst.step, ...(site && { site }) });
  }
  const verdict = verdictOf(faults);
  return {
    id,
    verdict,
    error: verdict === "breaks" ? null : largest(attempts.map(({ error }) => error)),
    gradientError: largest(attempts.map(({ gradientError }) => gradientError)),
    lostUpdates: training?.lostUpdates ?? null,
    blame: blamed ?? [],
    fix: fixOf(attempts, modelCalls, limits),
    module: calls[0].module,
    faults,
    spread: blamed?.length === 0,
    integersDiffer: largest(attempts.flatMap(({ outputs }) => outputs.filter(isDiscrete).map(({ error }) => error))),
    along: worst.along,
    // The first call also pays for warming up.
    cost: attempts[attempts.length - 1].cost,
  };
}
