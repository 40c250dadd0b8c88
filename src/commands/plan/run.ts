import { statOf } from "../../bytes/files.js";
import { adamStateOf, readCheckpoint, refuseRepeatedNames, unreadWarnings } from "../../inputs/adam/checkpoint.js";
import type { Contents } from "../../inputs/adam/contents.js";
import { type FileEntry, Inputs, skippedAmong } from "../../inputs/inputs.js";
import { isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { isMarkedGradient } from "../../model/roles.js";
import { castWarnings, type Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { prepareOutputs } from "../../options/outputs.js";
import { modelIn } from "../../output/checkpoint/architecture.js";
import { refuseUnread } from "../../output/checkpoint/loading.js";
import { openModelFolder } from "../../output/checkpoint/model-folder.js";
import { usualDtype } from "../../output/checkpoint/storage.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { markdownOf } from "../../output/view.js";
import type { Parent } from "../../program/program.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError, type Warning } from "../../support/errors.js";
import { packageVersion } from "../../support/package.js";
import { listed, printable } from "../../support/text.js";
import { BFLOAT16 } from "../../tensor/dtypes.js";
import { type CommandSpec, type Outcome, outcomeOf } from "../spec.js";
import { commandsFor } from "./again.js";
import { CheckpointTarget } from "./checkpoint-target.js";
import { planHtml } from "./html.js";
import { fromGradients, fromSecondMoments, HOW_TO_SAVE_GRADIENTS, type Importances } from "./importance.js";
import { refuseNothingToPlan, weigh } from "./menus.js";
import { figuresOf, keptWarnings, type Planning } from "./plan.js";
import { planFromProgram } from "./program/planning.js";
import { checkProgram, limitOf, type PlanOptions, type Request, requestOf, targetOf } from "./request.js";
import type { Plan } from "./schema.js";
import { Scope } from "./scope.js";
import { Sizes } from "./sizes.js";
import { viewOf } from "./view.js";

const PLAN_KINDS: OutputKinds<Plan> = {
  ".json": async () => renderJson,
  ".html": async () => planHtml,
  ".md": async () => (plan) => markdownOf(plan, viewOf),
};

interface Saved {
  importances: Importances;
  /** All that their files hold. */
  entries: readonly FileEntry[];
  warnings: Warning[];
}

async function savedImportances(
  paths: string[],
  { gradients }: PlanOptions,
  checkpoint: Contents,
  weights: FileEntry[],
  scope: Scope,
  context: Context,
): Promise<Saved> {
  if (gradients) {
    const entries = await context.holder.entriesOf(await Inputs.find(gradients, context.reading));
    return { importances: fromGradients(entries, weights, scope.planned()), entries, warnings: [] };
  }
  const adam = await adamStateOf(checkpoint, context, "Pass --gradients.");
  if (adam)
    return {
      importances: fromSecondMoments(adam.states, scope.planned()),
      entries: adam.beside,
      warnings: adam.warnings,
    };
  throw new InputError(
    `${listed(paths.map(printable))} has no Adam state, and a cast's error alone does not tell how much harm it does.\n` +
      HOW_TO_SAVE_GRADIENTS,
  );
}

async function planFromSaved(
  { importances, warnings }: Saved,
  scope: Scope,
  request: Request,
  context: Context,
): Promise<Planning> {
  const { limit } = request;
  const damages = await weigh(scope, importances, request, context);
  const sizes = new Sizes(scope, damages, request, limit?.flag === "--size" ? "bytes" : "bits");
  return { source: importances.source, damages, sizes, chosen: limit && sizes.limitedTo(limit), warnings };
}

/** What a program runs from a transformers folder is meant to become such a folder again. */
function defaultTarget([path]: string[], { program }: PlanOptions): Plan["for"] {
  return program && statOf(path)?.isDirectory() && modelIn(path).config.model_type ? PLAN_TARGET : null;
}

function checkpointTargetOf(entries: FileEntry[], options: PlanOptions): CheckpointTarget {
  refuseUnread(entries);
  try {
    return new CheckpointTarget(entries, options.unverified ?? false);
  } catch (error) {
    if (!(error instanceof InputError) || options.for) throw error;
    throw new InputError(`${error.message}\nTo plan one file of rounded values, pass --for file.`);
  }
}

async function plan(
  paths: string[],
  options: PlanOptions,
  context: Context,
  parent: Parent,
  cast: CommandSpec,
): Promise<Plan> {
  const { holder, reading, filter } = context;
  checkProgram(paths, options);
  const limit = limitOf(options);
  const named = targetOf(options.for);
  const target = named === undefined ? defaultTarget(paths, options) : named;

  // A folder may hold its weights in several kinds of file, of which `cast` and a loader take one.
  const checkpoint = await readCheckpoint(
    target && options.program ? [openModelFolder(paths[0]).weights] : paths,
    holder,
    reading,
  );
  const entries = checkpoint.entries.filter((entry) => !isOptimizerState(entry.name) && !isMarkedGradient(entry.name));
  const tensors = entries.filter(isTensor);
  if (tensors.length === 0) throw holder.inputs[0].nothingToScan(skippedAmong(checkpoint.entries));
  const asked = requestOf(options, limit, target, usualDtype(tensors) === BFLOAT16 ? "bf16" : "fp16");
  refuseRepeatedNames(tensors.filter(({ name }) => filter.selects(name)));
  const checkpointTarget = target ? checkpointTargetOf(entries, options) : undefined;
  const scope = new Scope(entries, filter, checkpointTarget?.linear);
  refuseNothingToPlan(scope);
  const request = checkpointTarget?.requestFor(asked, scope, options.formats === undefined) ?? asked;

  const saved = options.program
    ? undefined
    : await savedImportances(paths, options, checkpoint, entries, scope, context);
  const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
  const writeOutputs = prepareOutputs(PLAN_KINDS, options, [...inputPaths, ...(options.program ?? [])]);
  const planning = saved
    ? await planFromSaved(saved, scope, request, context)
    : await planFromProgram({
        path: paths[0],
        options,
        scope,
        request,
        dtype: checkpointTarget?.dtype,
        context,
        parent,
        cast,
      });
  checkpointTarget?.check(scope, planning.chosen?.casts ?? new Map());

  const unread = unreadAmong(skippedAmong([...checkpoint.entries, ...(saved?.entries ?? [])]));
  const passedOver = skippedAmong(entries).filter(({ code }) => code !== "unread");
  const skipped = [...passedOver, ...unread].filter(({ name }) => filter.selects(name));
  const weighting = [...(saved?.importances.byWeight.values() ?? [])].flatMap((importance) => importance.tensors);
  const result: Plan = {
    schemaVersion: PLAN_VERSION,
    kind: "plan",
    tool: { name: "precision-scan", version: packageVersion() },
    warnings: [
      ...castWarnings(request.casts),
      ...context.inputWarnings(),
      ...unreadWarnings(skipped),
      ...planning.warnings,
      ...keptWarnings(scope, planning.source),
    ],
    for: target,
    importance: { source: planning.source, files: [...new Set(weighting.map(({ file }) => file))] },
    ...figuresOf(scope, request, planning),
    skipped,
  };
  result.commands = commandsFor(paths, options, limit, result);
  await writeOutputs(result);
  return result;
}

export async function run(
  paths: string[],
  options: PlanOptions,
  surroundings: Surroundings & { parent: Parent },
  cast: CommandSpec,
): Promise<Outcome> {
  const { parent } = surroundings;
  return outcomeOf(
    await withContext(options, surroundings, (context) => plan(paths, options, context, parent, cast)),
    viewOf,
  );
}
