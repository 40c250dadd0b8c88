/** From the weights and their importance to a plan. */

import { type HeldTensor, operandOf } from "../../inputs/open-tensors.js";
import { tilesOf, tilingFor } from "../../measure/amax.js";
import type { Running } from "../../measure/pairs.js";
import { isExpert } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { isPerTensor } from "../../numerics/scaling.js";
import { greatest, sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import { countOf, storedBytes, type Values } from "../../tensor/values.js";
import { choose, fitsBudget, frontierOf, type Option } from "./choice.js";
import { type Damage, measureDamage } from "./damage.js";
import { HOW_TO_SAVE_GRADIENTS, type Importances } from "./importance.js";
import { type KeptReason, talliedReasons } from "./reasons.js";
import type { Plan, PlannedTensor } from "./schema.js";
import type { Scope } from "./scope.js";

export interface Request {
  /** The narrowest first. */
  casts: Cast[];
  maxBits: number | null;
  /** Whether the checkpoint that the plan is for can store this tensor in this cast. */
  canStore(cast: Cast, tensor: HeldTensor): boolean;
  /** Whether the experts of all layers share one cast. */
  joinsExperts?: boolean;
  /** Whether all that is packed must have the same cast. */
  hasOneScheme?: boolean;
  /** What the whole model takes, where that is not just the planned bits and the rest as stored. */
  bytesUnder?(casts: Map<HeldTensor, Cast>): number;
}

const HOW_TO_NAME_GRADIENTS =
  'If transformers renamed them, save with model.save_pretrained("gradients", state_dict=gradients).';

/** `index` is the cast's place in the request. */
type CastOption = Option & { index: number };

/** Every scale counts but the one for a whole tensor, which is as small a matter as its name. */
function bitsOf(values: Values, cast: Cast): number {
  const { format, scaling } = cast;
  const count = countOf(values);
  const scales =
    scaling && !isPerTensor(cast) ? scaling.scaleBits * tilesOf(tilingFor(values, scaling), 0, count).after : 0;
  return format.storageBits * count + scales;
}

export function refuseNothingToPlan(scope: Scope): void {
  if (scope.planned().length > 0) return;
  const isUnreached = [...scope.kept.values()].some((reason) => reason === "no-gradient" || reason === "zero-gradient");
  throw new InputError(
    `nothing to plan: every tensor stays as stored. Why: ${talliedReasons(scope.kept.values())}.\n` +
      (isUnreached ? HOW_TO_SAVE_GRADIENTS : "Only tensors of two or more axes are planned."),
  );
}

/** Rounded up, so that it can be typed back. */
export function tooFewBits(maxBits: number, least: number, what: string): InputError {
  return new InputError(
    `--bits ${maxBits} is below ${what}, which takes ${Math.ceil(least * 1000) / 1000} bits a value, scales included.\n` +
      "Allow that many, or add a narrower cast with -f.",
  );
}

function gradientWarnings(scope: Scope, { source }: Importances): Warning[] {
  const noun = source === "adam" ? "Adam state" : "gradient";
  const warning = (code: KeptReason, what: string, hint = ""): Warning[] => {
    const tensors = scope.keptFor(code);
    const message = `kept as stored, with ${what}: ${counted(tensors.length, "tensor")}, ${listedNames(tensors)}.${hint}`;
    return tensors.length > 0 ? [{ file: null, code, message }] : [];
  };
  return [
    ...warning("no-gradient", `no ${noun}`, source === "adam" ? "" : ` ${HOW_TO_NAME_GRADIENTS}`),
    ...warning("zero-gradient", `an all-zero ${noun}, which says nothing of how much they matter`),
  ];
}

/** The casts that every tensor of a group can take. */
function menuOf(group: HeldTensor[], damages: Map<HeldTensor, Damage>, { casts, canStore }: Request): CastOption[] {
  const options = casts.map((cast, index) => ({
    index,
    bits: sumOf(group, ({ values }) => bitsOf(values, cast)),
    damage: sumOf(group, (tensor) => damages.get(tensor)?.byCast[index] ?? Infinity),
  }));
  return options.filter(
    ({ index, damage }) => damage < Infinity && group.every((tensor) => canStore(casts[index], tensor)),
  );
}

/** Measures the damages, and takes out of `scope` what cannot be planned. */
async function weigh(
  scope: Scope,
  importances: Importances,
  request: Request,
  running: Running,
): Promise<Map<HeldTensor, Damage>> {
  const { casts, canStore } = request;
  scope.keep((tensor) => (casts.some((cast) => canStore(cast, tensor)) ? undefined : "shape"));
  scope.keep((tensor) => (importances.byWeight.has(tensor) ? undefined : "no-gradient"));
  const byWeight = new Map([...importances.byWeight].filter(([weight]) => !scope.kept.has(weight)));
  const damages = await measureDamage({ ...importances, byWeight }, casts, running);
  // An expert that no token reached must still take the cast of the others.
  const followsOthers = ({ name }: HeldTensor): boolean => request.joinsExperts === true && isExpert(name);
  scope.keep((tensor) => (damages.get(tensor)?.isReached || followsOthers(tensor) ? undefined : "zero-gradient"));
  scope.keep((tensor) => (menuOf([tensor], damages, request).length > 0 ? undefined : "overflow"));
  if (request.joinsExperts) scope.joinExperts();
  const withNoSharedCast = new Set(
    scope.groups().flatMap(({ tensors }) => (menuOf(tensors, damages, request).length === 0 ? tensors : [])),
  );
  scope.keep((tensor) => (withNoSharedCast.has(tensor) ? "shape" : undefined));
  refuseNothingToPlan(scope);
  return damages;
}

/** The sets of menus to choose among: all of them as they are, or one set for each packed scheme. */
function alternativesOf(menus: CastOption[][], { casts, hasOneScheme }: Request): CastOption[][][] {
  if (!hasOneScheme) return [menus];
  const alternatives = casts
    .filter(({ scaling }) => scaling)
    .map((scheme) => menus.map((menu) => menu.filter(({ index }) => !casts[index].scaling || casts[index] === scheme)))
    .filter((own) => own.every((menu) => menu.length > 0));
  return alternatives.length > 0 ? alternatives : [menus];
}

/** The points of several frontiers that no smaller point is as good as. */
function envelopeOf(frontiers: Option[][]): Option[] {
  if (frontiers.length === 1) return frontiers[0];
  const points: Option[] = [];
  for (const point of frontiers.flat().sort((left, right) => left.bits - right.bits || left.damage - right.damage))
    if (point.damage < (points.at(-1)?.damage ?? Infinity)) points.push(point);
  return points;
}

function bestWithin(alternatives: CastOption[][][], budget: number): CastOption[] | undefined {
  const choices = alternatives.filter((menus) => fitsBudget(menus, budget)).map((menus) => choose(menus, budget));
  return choices.length > 0 ? greatest(choices, (choice) => -sumOf(choice, ({ damage }) => damage)) : undefined;
}

type Outcome = Pick<Plan, "bits" | "damage" | "bytes" | "storedBytes" | "frontier" | "tensors" | "warnings"> & {
  casts: Map<HeldTensor, Cast>;
};

export async function makePlan(
  scope: Scope,
  importances: Importances,
  request: Request,
  running: Running,
): Promise<Outcome> {
  const { casts, maxBits } = request;
  const damages = await weigh(scope, importances, request, running);
  const groups = scope.groups();
  const menus = groups.map(({ tensors }) => menuOf(tensors, damages, request));
  const count = sumOf(scope.planned(), ({ values }) => countOf(values));
  const alternatives = alternativesOf(menus, request);
  const frontier = envelopeOf(alternatives.map(frontierOf));
  const chosen = maxBits === null ? undefined : bestWithin(alternatives, maxBits * count);
  if (maxBits !== null && !chosen)
    throw tooFewBits(maxBits, frontier[0].bits / count, "the narrowest plan for these tensors");

  const whole = frontier[0].damage;
  const shareOf = (damage: number): number => (whole === 0 ? 0 : damage / whole);
  const placeOf = new Map(groups.flatMap(({ tensors }, place) => tensors.map((tensor) => [tensor, place])));
  const entryOf = (tensor: HeldTensor): PlannedTensor => {
    const described = { ...operandOf(tensor), count: countOf(tensor.values) };
    const place = placeOf.get(tensor);
    if (place === undefined) return { ...described, cast: null, damage: {}, kept: scope.kept.get(tensor) };
    const shares = menus[place].map(({ index }) => [casts[index].id, shareOf(damages.get(tensor)?.byCast[index] ?? 0)]);
    const cast = chosen ? casts[chosen[place].index].id : null;
    return { ...described, cast, damage: Object.fromEntries(shares), group: groups[place].name };
  };
  const bytesOf = (tensors: HeldTensor[]): number => Math.ceil(sumOf(tensors, ({ values }) => storedBytes(values)));
  const bits = chosen ? sumOf(chosen, (option) => option.bits) : 0;
  const castsByTensor = new Map(
    chosen?.flatMap(({ index }, place) => groups[place].tensors.map((tensor) => [tensor, casts[index]] as const)),
  );
  const bytes = request.bytesUnder?.(castsByTensor) ?? Math.ceil(bits / 8) + bytesOf([...scope.kept.keys()]);
  return {
    casts: castsByTensor,
    warnings: gradientWarnings(scope, importances),
    bits: chosen ? bits / count : null,
    damage: chosen ? shareOf(sumOf(chosen, ({ damage }) => damage)) : null,
    bytes: chosen ? bytes : null,
    storedBytes: bytesOf(scope.tensors),
    frontier: frontier.map((point) => ({ bits: point.bits / count, damage: shareOf(point.damage) })),
    tensors: scope.tensors.map(entryOf),
  };
}
