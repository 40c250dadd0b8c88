/** From a choice to the plan that is saved. */

import { unreadWarnings } from "../../inputs/adam/state.js";
import type { Skipped } from "../../inputs/inputs.js";
import { type HeldTensor, operandOf } from "../../inputs/open-tensors.js";
import { bitsOf } from "../../numerics/scaling.js";
import { castWarnings } from "../../options/common.js";
import type { Context } from "../../options/context.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import type { Parent } from "../../program/program.js";
import { sumOf } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { packageVersion } from "../../support/package.js";
import { countOf } from "../../tensor/values.js";
import type { CommandSpec } from "../spec.js";
import type { Option } from "./choice.js";
import { byBits, type Limit, type PlanOptions } from "./request.js";
import type { Plan, PlannedTensor } from "./schema.js";
import type { Choice, Sizes } from "./sizes.js";
import { storedBytesOf, type Target } from "./target.js";

export interface Job extends Context, Target {
  paths: string[];
  options: PlanOptions;
  limit?: Limit;
  parent: Parent;
  cast: CommandSpec;
}

export interface Planning {
  importance: Plan["importance"];
  sizes: Sizes;
  chosen?: Choice;
  warnings: Warning[];
  /** Where a program was run. */
  measurement?: Required<Pick<Plan, "outputError" | "program">> & { predict(damage: number): number };
}

type Limits = Pick<Plan, "maxBits" | "maxBytes" | "maxOutputError" | "gate">;

function limitsOf({ limit, checkpoint }: Job, { chosen, measurement }: Planning): Limits {
  if (!limit || limit.flag === "--bits") return { maxBits: limit?.value ?? null, gate: null };
  const allowed = limit.value;
  const gateOn = (name: "size" | "outputError", found: number | null = null): Plan["gate"] => {
    const passed = found !== null && found <= allowed;
    return { passed, violations: passed ? [] : [{ limit: name, allowed, found }] };
  };
  if (limit.flag === "--max-output-error")
    return { maxBits: null, maxOutputError: allowed, gate: gateOn("outputError", measurement?.outputError?.measured) };
  const bytes = chosen && (checkpoint?.fileBytesUnder(chosen.casts) ?? chosen.bytes);
  return { maxBits: null, maxBytes: allowed, gate: gateOn("size", bytes) };
}

export function planOf(job: Job, planning: Planning, skipped: Skipped[]): Plan {
  const { scope, casts } = job;
  const { importance, sizes, chosen, measurement } = planning;
  const whole = sizes.frontier[0].damage;
  // The frontier adds in another order than a choice does, and the narrowest plan's share must still be 1.
  const shareOf = (damage: number): number => (whole === 0 ? 0 : Number((damage / whole).toPrecision(13)));
  const pointOf = ({ bits, bytes, damage }: Option): Plan["frontier"][number] => ({
    bits,
    damage: shareOf(damage),
    ...((measurement || sizes.unit === "bytes") && { bytes }),
    ...(measurement && { outputError: measurement.predict(damage) }),
  });
  const placeOf = new Map(scope.groups.flatMap(({ tensors }, place) => tensors.map((tensor) => [tensor, place])));
  const entryOf = (tensor: HeldTensor): PlannedTensor => {
    const described = {
      ...operandOf(tensor),
      count: countOf(tensor.values),
      cast: chosen?.casts.get(tensor)?.id ?? null,
    };
    const place = placeOf.get(tensor);
    if (place === undefined) return { ...described, damage: {}, kept: scope.kept.get(tensor) };
    const shares = sizes.menus[place].map(({ cast, damages }) => [cast.id, shareOf(damages.get(tensor) ?? 0)]);
    return { ...described, damage: Object.fromEntries(shares), group: scope.groups[place].name };
  };
  const candidates = casts.map((cast) => {
    const bits = sumOf(scope.planned(), ({ values }) => bitsOf(cast, values.shape, 1));
    return { id: cast.id, bitsPerValue: bits / sizes.count };
  });

  return {
    schemaVersion: PLAN_VERSION,
    kind: "plan",
    tool: { name: "precision-scan", version: packageVersion() },
    warnings: [
      ...castWarnings(casts),
      ...job.inputWarnings(),
      ...unreadWarnings(skipped),
      ...planning.warnings,
      ...scope.warnings(importance.source),
    ],
    for: job.checkpoint ? PLAN_TARGET : null,
    importance,
    casts: byBits(candidates),
    ...limitsOf(job, planning),
    bits: chosen?.bits ?? null,
    damage: chosen ? shareOf(chosen.damage) : null,
    bytes: chosen?.bytes ?? null,
    storedBytes: storedBytesOf(scope.tensors),
    ...(measurement && { outputError: measurement.outputError, program: measurement.program }),
    sizes: sizes.listed(chosen).map((choice) => ({
      flag: sizes.unit === "bits" ? "--bits" : "--size",
      value: choice.value ?? "",
      ...pointOf(choice),
      bytes: choice.bytes,
      chosen: choice === chosen,
    })),
    frontier: sizes.frontier.map(pointOf),
    tensors: scope.tensors.map(entryOf),
    skipped,
  };
}
