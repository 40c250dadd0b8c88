import { readCheckpoint } from "../../inputs/adam/checkpoint.js";
import { refuseRepeatedNames } from "../../inputs/adam/state.js";
import { skippedAmong } from "../../inputs/inputs.js";
import { isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { isMarkedGradient } from "../../model/roles.js";
import type { Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { prepareOutputs } from "../../options/outputs.js";
import { weightsIn } from "../../output/checkpoint/model.js";
import { renderJson } from "../../output/json.js";
import { markdownOf } from "../../output/markdown.js";
import type { OutputKinds } from "../../output/view.js";
import type { Parent } from "../../program/program.js";
import { unreadAmong } from "../../report/coverage.js";
import { type CommandSpec, type Outcome, outcomeOf } from "../spec.js";
import { commandsFor } from "./again.js";
import { weigh } from "./damage.js";
import { planHtml } from "./html.js";
import { fromAdam, fromGradients, type Saved } from "./importance.js";
import { type Job, type Planning, planOf } from "./plan.js";
import { planFromProgram } from "./program/planning.js";
import { candidatesOf, checkProgram, isForCheckpoint, limitOf, type PlanOptions } from "./request.js";
import type { Plan } from "./schema.js";
import { Sizes } from "./sizes.js";
import { checkpointTarget, fileTarget } from "./target.js";
import { viewOf } from "./view.js";

const PLAN_KINDS: OutputKinds<Plan> = {
  ".json": async (plan) => renderJson(plan),
  ".html": async (plan) => planHtml(plan),
  ".md": async (plan) => markdownOf(plan, viewOf, plan.warnings),
};

async function planFromSaved(job: Job, saved: Saved): Promise<Planning> {
  const { limit } = job;
  const sizes = new Sizes(job, await weigh(job, saved, job), limit?.flag === "--size" ? "bytes" : "bits");
  const files = [...saved.byWeight.values()].flatMap(({ tensors }) => tensors.map(({ file }) => file));
  const importance = { source: saved.source, files: [...new Set(files)] };
  return { importance, sizes, chosen: limit && sizes.limitedTo(limit), warnings: saved.warnings };
}

async function plan(given: Context & Pick<Job, "paths" | "options" | "parent" | "cast">): Promise<Plan> {
  const { paths, options, holder, filter } = given;
  const { program, gradients } = options;
  checkProgram(paths, options);
  const limit = limitOf(options);
  const packs = isForCheckpoint(paths, options);

  // A folder may hold its weights in several kinds of file, of which `cast` and a loader take one.
  const input = await readCheckpoint(packs && program ? [weightsIn(paths[0])] : paths, given);
  const entries = input.entries.filter(({ name }) => !isOptimizerState(name) && !isMarkedGradient(name));
  const tensors = entries.filter(isTensor);
  if (tensors.length === 0) throw holder.inputs[0].nothingToScan(skippedAmong(input.entries));
  const casts = candidatesOf(options, limit, tensors);
  refuseRepeatedNames(tensors.filter(({ name }) => filter.selects(name)));
  const target = packs ? checkpointTarget(entries, casts, filter, options) : fileTarget(entries, casts, filter);
  const job = { ...given, ...target, limit };

  let saved: Saved | undefined;
  if (gradients) saved = await fromGradients(gradients, entries, job.scope.planned(), job);
  else if (!program) saved = await fromAdam(input, job.scope.planned(), job);
  const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
  const writeOutputs = prepareOutputs(PLAN_KINDS, options, [...inputPaths, ...(program ?? [])]);
  const planning = await (saved ? planFromSaved(job, saved) : planFromProgram(job));
  job.checkpoint?.check(planning.chosen?.casts ?? new Map());

  const unread = unreadAmong(skippedAmong([...input.entries, ...(saved?.entries ?? [])]));
  const passedOver = skippedAmong(entries).filter(({ code }) => code !== "unread");
  const skipped = [...passedOver, ...unread].filter(({ name }) => filter.selects(name));
  const result = planOf(job, planning, skipped);
  result.commands = commandsFor(job, result);
  await writeOutputs(result);
  return result;
}

export async function run(
  paths: string[],
  options: PlanOptions,
  surroundings: Surroundings & { parent: Parent },
  cast: CommandSpec,
): Promise<Outcome> {
  const given = { paths, options, parent: surroundings.parent, cast };
  return outcomeOf(await withContext(options, surroundings, (context) => plan({ ...context, ...given })), viewOf);
}
