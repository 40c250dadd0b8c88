import { extname } from "node:path";
import { statOf } from "../../bytes/files.js";
import { distinctById, parseCast } from "../../numerics/casts.js";
import { behaviourOf, castsOf, type Options, type Surroundings } from "../../options/common.js";
import { withContext } from "../../options/context.js";
import { CONTAINERS } from "../../output/tensor-files/containers.js";
import { InputError } from "../../support/errors.js";
import { listed, printable } from "../../support/text.js";
import { type Outcome, outcomeOf } from "../spec.js";
import type { CastOptions, CastResult, Request } from "./conversion.js";
import { castToFile } from "./to-file.js";
import { viewOf } from "./view.js";

const NOT_WITH_A_PLAN = ["to", "formats", "rounding", "ftz", "saturate", "role", "budget"] as const;

async function requestOf(options: CastOptions, { stdin }: Surroundings): Promise<Request> {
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

export async function cast(path: string, options: CastOptions, surroundings: Surroundings): Promise<CastResult> {
  const { output } = options;
  const request = await requestOf(options, surroundings);
  const endsInSlash = /[\\/]$/.test(output);
  const container = endsInSlash ? undefined : CONTAINERS.get(extname(output).toLowerCase());
  if (!container && !endsInSlash && !statOf(output)?.isDirectory()) {
    throw new InputError(
      `cannot tell what to write to ${printable(output)}: the kinds are ${listed([...CONTAINERS.keys()], 9)}.\n` +
        "For a compressed-tensors checkpoint, end a folder's name with /.",
    );
  }
  return withContext(options, surroundings, async (context) => {
    const job = { ...context, ...request, path, options };
    return container ? castToFile(job, container) : (await import("./to-folder.js")).castToFolder(job);
  });
}

export async function run([path]: string[], options: Options, surroundings: Surroundings): Promise<Outcome> {
  // The flag for the output is mandatory.
  const data = await cast(path, options as CastOptions, surroundings);
  const outcome = outcomeOf(data, viewOf);
  return data.written ? outcome : { data, failure: outcome.render };
}
