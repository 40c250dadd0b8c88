/** What `cast` is asked for: one cast, the best of several for each tensor, or a plan's. */

import { type Cast, distinctById, parseCast } from "../../numerics/casts.js";
import { behaviourOf, castsOf, type Options, type Surroundings } from "../../options/common.js";
import { InputError } from "../../support/errors.js";
import type { SavedPlan } from "./saved-plan.js";

export type CastOptions = Options & { to?: string; plan?: string; output: string; unverified?: boolean };

export interface Request {
  /** Every cast that a tensor may get. */
  casts: Cast[];
  isAuto?: boolean;
  plan?: SavedPlan;
}

const NOT_WITH_A_PLAN = ["to", "formats", "rounding", "ftz", "saturate", "role", "budget"] as const;

export async function requestOf(options: CastOptions, { stdin }: Surroundings): Promise<Request> {
  const { to } = options;
  if (options.plan !== undefined) {
    const clashing = NOT_WITH_A_PLAN.find((flag) => options[flag] !== undefined);
    if (clashing) throw new InputError(`--plan gives each tensor its cast, so --${clashing} has no use with it.`);
    const plan = await (await import("./saved-plan.js")).openPlan(options.plan, stdin);
    return { plan, casts: distinctById(plan.tensors.flatMap(({ cast }) => cast ?? [])) };
  }
  if (to === undefined) throw new InputError("cast needs --to <cast>, or --plan <plan.json>.");
  if (to.toLowerCase() === "auto") return { casts: castsOf(options), isAuto: true };
  if (options.formats)
    throw new InputError("-f gives the casts that --to auto chooses among. With any other --to it has no use.");
  if (to.includes(",")) throw new InputError("--to takes one cast.\nTo choose for each tensor, use --to auto with -f.");
  return { casts: [parseCast(to, behaviourOf(options))] };
}
