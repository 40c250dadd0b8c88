/** Judges what one replay did to a call's outputs. */

import type { Measured, OutputError, Replayed } from "../../read/recording/replay.js";
import { greatest } from "../../support/collections.js";
import type { OutputLimits } from "./limits.js";
import type { Fault } from "./schema.js";
import { errorText, exceptionText, keptText, nameText, overLimitText } from "./wording.js";

export interface Judged {
  /** Infinity if it broke. */
  error: number;
  fault?: Fault;
}

export function isDiscrete({ kind }: OutputError): boolean {
  return kind === "integer" || kind === "shape";
}

function worstOf(outputs: OutputError[]): OutputError | undefined {
  return greatest(outputs, ({ error }) => error);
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

function overLimitFault(outputs: OutputError[], limits: OutputLimits): Fault | undefined {
  const limitOf = (output: OutputError): number => (isDiscrete(output) ? limits.discrete : limits.error);
  const worst = worstOf(outputs.filter((output) => output.error > limitOf(output)));
  if (!worst) return undefined;
  const allowed = limitOf(worst);
  const subject = isDiscrete(worst) ? "the share of outputs that differ" : "the output error";
  const named = worst.kind === "measure" ? "your measure" : `${subject}${where(worst.name)}`;
  const message = `${named} is ${overLimitText(worst.error, allowed)}`;
  return { code: isDiscrete(worst) ? "integers" : "over-limit", allowed, found: worst.error, message };
}

/** By the limits alone, which is also how a fix is judged. */
export function judgeMeasured({ broke, outputs }: Measured, limits: OutputLimits): Judged {
  if (broke) return { error: Infinity, fault: brokenFault(broke, limits) };
  const fault = overLimitFault(outputs, limits);
  // Integers within their limit give the figure only where there is nothing else.
  const telling = worstOf(outputs.filter((output) => !isDiscrete(output))) ?? worstOf(outputs);
  return { error: Math.max(telling?.error ?? 0, fault?.found ?? 0), fault };
}

function avoidableFault({ outputs, fix }: Replayed, limits: OutputLimits): Fault | undefined {
  const { avoidable } = limits;
  if (!avoidable || !fix || fix.weightShare >= avoidable.weightShare || judgeMeasured(fix, limits).fault)
    return undefined;
  const after = (name: string): number => fix.outputs.find((output) => output.name === name)?.error ?? Infinity;
  const worst = worstOf(
    outputs.filter(
      ({ name, kind, error }) => kind !== "logits" && error > avoidable.error && after(name) * avoidable.gain <= error,
    ),
  );
  if (!worst) return undefined;
  const message =
    `the output error of ${errorText(worst.error)}${where(worst.name)} is avoidable: ` +
    `it is ${errorText(after(worst.name))} with ${keptText(fix)} in FP32`;
  return { code: "avoidable", allowed: avoidable.error, found: worst.error, message };
}

/** A source that alone gives Inf, in a call that gave none. What the clamp costs depends on the input, so any error counts. */
function clampedFault({ blame, fix }: Replayed, found: number, limits: OutputLimits): Fault | undefined {
  const source = blame?.find(({ error }) => error === null);
  if (!limits.avoidable || !source || !fix || judgeMeasured(fix, limits).fault) return undefined;
  const message = `${nameText(source.name)} overflows and the code clamps it, which costs ${errorText(found)} on this input`;
  return { code: "clamped-overflow", allowed: 0, found, message };
}

export function judgeReplay(replayed: Replayed, limits: OutputLimits): Judged {
  const judged = judgeMeasured(replayed, limits);
  const fault = judged.fault ?? clampedFault(replayed, judged.error, limits) ?? avoidableFault(replayed, limits);
  return { error: Math.max(judged.error, fault?.found ?? 0), fault };
}
