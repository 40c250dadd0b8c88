/** From a choice to the figures that a plan holds. */

import { type HeldTensor, operandOf } from "../../inputs/open-tensors.js";
import type { Warning } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import type { Option } from "./choice.js";
import type { Importances } from "./importance.js";
import type { Damages } from "./menus.js";
import type { KeptReason } from "./reasons.js";
import type { Limit, Request } from "./request.js";
import type { Plan, PlannedTensor } from "./schema.js";
import type { Scope } from "./scope.js";
import { type Choice, type Sizes, storedBytesOf } from "./sizes.js";

export interface Planning {
  source: Importances["source"];
  damages: Damages;
  sizes: Sizes;
  chosen?: Choice;
  warnings: Warning[];
  /** Where a program was run. */
  measurement?: Required<Pick<Plan, "outputError" | "program">> & { predict(damage: number): number };
}

const HOW_TO_NAME_GRADIENTS =
  'If transformers renamed them, save with model.save_pretrained("gradients", state_dict=gradients).';

export function keptWarnings(scope: Scope, source: Planning["source"]): Warning[] {
  const noun = source === "adam" ? "Adam state" : "gradient";
  const warning = (code: KeptReason, why: string, hint = ""): Warning[] => {
    const tensors = scope.keptFor(code);
    const message = `kept as stored, ${why}: ${counted(tensors.length, "tensor")}, ${listedNames(tensors)}.${hint}`;
    return tensors.length > 0 ? [{ file: null, code, message }] : [];
  };
  return [
    ...warning("not-called", "being in no module that the program calls"),
    ...warning("no-gradient", `with no ${noun}`, source === "adam" ? "" : ` ${HOW_TO_NAME_GRADIENTS}`),
    ...warning("zero-gradient", `with an all-zero ${noun}, which says nothing of how much they matter`),
  ];
}

function limitsOf(
  limit: Limit | undefined,
  { chosen, measurement }: Planning,
): Pick<Plan, "maxBits" | "maxBytes" | "maxOutputError" | "gate"> {
  if (!limit || !chosen) return { maxBits: null, gate: null };
  const allowed = limit.value;
  const measured = measurement?.outputError?.measured;
  const violations: NonNullable<Plan["gate"]>["violations"] = [];
  if (limit.flag === "--size" && chosen.bytes > allowed)
    violations.push({ limit: "size", allowed, found: chosen.bytes });
  if (limit.flag === "--max-output-error" && !(typeof measured === "number" && measured <= allowed))
    violations.push({ limit: "outputError", allowed, found: measured ?? null });
  const gate = { passed: violations.length === 0, violations };
  if (limit.flag === "--bits") return { maxBits: allowed, gate: null };
  return { maxBits: null, [limit.flag === "--size" ? "maxBytes" : "maxOutputError"]: allowed, gate };
}

type Figures = Omit<Plan, "schemaVersion" | "kind" | "tool" | "warnings" | "for" | "importance" | "skipped">;

export function figuresOf(scope: Scope, { casts, limit }: Request, planning: Planning): Figures {
  const { damages, sizes, chosen, measurement } = planning;
  const whole = sizes.frontier[0].damage;
  // The frontier adds in another order than a choice does, and the narrowest plan's share must still be 1.
  const shareOf = (damage: number): number => (whole === 0 ? 0 : Number((damage / whole).toPrecision(13)));
  const pointOf = ({ bits, bytes, damage }: Option): Plan["frontier"][number] => ({
    bits,
    damage: shareOf(damage),
    ...((measurement || sizes.unit === "bytes") && { bytes }),
    ...(measurement && { outputError: measurement.predict(damage) }),
  });

  const groups = scope.groups();
  const placeOf = new Map(groups.flatMap(({ tensors }, place) => tensors.map((tensor) => [tensor, place])));
  const entryOf = (tensor: HeldTensor): PlannedTensor => {
    const described = { ...operandOf(tensor), count: countOf(tensor.values) };
    const place = placeOf.get(tensor);
    if (place === undefined) return { ...described, cast: null, damage: {}, kept: scope.kept.get(tensor) };
    const shares = sizes.menus[place].map(({ index }) => [
      casts[index].id,
      shareOf(damages.get(tensor)?.byCast[index] ?? 0),
    ]);
    const cast = chosen?.casts.get(tensor)?.id ?? null;
    return { ...described, cast, damage: Object.fromEntries(shares), group: groups[place].name };
  };
  return {
    casts: casts
      .map((cast) => ({ id: cast.id, bitsPerValue: sizes.bitsPerValue(cast) }))
      .sort((left, right) => left.bitsPerValue - right.bitsPerValue),
    ...limitsOf(limit, planning),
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
  };
}
