import { adamStateOf, readCheckpoint, refuseRepeatedNames, unreadWarnings } from "../../inputs/adam/checkpoint.js";
import { Inputs, skippedAmong } from "../../inputs/inputs.js";
import { isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { isMarkedGradient } from "../../model/roles.js";
import { castsOf, castWarnings, type Options, type Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parsePositive } from "../../options/quantities.js";
import { refuseUnread } from "../../output/checkpoint/loading.js";
import { checkCast } from "../../output/checkpoint/packing.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { markdownOf } from "../../output/view.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError } from "../../support/errors.js";
import { packageVersion } from "../../support/package.js";
import { didYouMean } from "../../support/suggestions.js";
import { listed, printable, quoted } from "../../support/text.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { CheckpointTarget } from "./checkpoint-target.js";
import { planHtml } from "./html.js";
import { fromGradients, fromSecondMoments, HOW_TO_SAVE_GRADIENTS } from "./importance.js";
import { makePlan, type Request, refuseNothingToPlan, tooFewBits } from "./plan.js";
import type { Plan } from "./schema.js";
import { Scope } from "./scope.js";
import { viewOf } from "./view.js";

const PLAN_KINDS: OutputKinds<Plan> = {
  ".json": async () => renderJson,
  ".html": async () => planHtml,
  ".md": async () => (plan) => markdownOf(plan, viewOf),
};

type PlanOptions = Options & { gradients?: string[]; bits?: string; for?: string; unverified?: boolean };

const DEFAULT_CASTS = ["nvfp4", "fp8-e4m3:per-row", "bf16"];

function targetOf(text: string | undefined): Plan["for"] {
  if (text === undefined) return null;
  if (text.toLowerCase() === PLAN_TARGET) return PLAN_TARGET;
  throw new InputError(`unknown --for ${quoted(text)}.${didYouMean(text, [PLAN_TARGET])}\nIt takes ${PLAN_TARGET}.`);
}

function requestOf(options: PlanOptions, target: Plan["for"]): Request {
  const casts = castsOf(options, DEFAULT_CASTS).sort((left, right) => left.bitsPerValue - right.bitsPerValue);
  const maxBits = options.bits === undefined ? null : parsePositive(options.bits, "--bits");
  const [{ id, bitsPerValue }] = casts;
  if (maxBits !== null && maxBits < bitsPerValue) throw tooFewBits(maxBits, bitsPerValue, `the narrowest cast, ${id}`);
  if (target) casts.forEach(checkCast);
  return { casts, maxBits, canStore: () => true };
}

function noStateError(paths: string[]): InputError {
  return new InputError(
    `${listed(paths.map(printable))} has no Adam state, and a cast's error alone does not tell how much harm it does.\n` +
      HOW_TO_SAVE_GRADIENTS,
  );
}

async function plan(paths: string[], options: PlanOptions, context: Context): Promise<Plan> {
  const { holder, reading, filter } = context;
  const target = targetOf(options.for);
  const asked = requestOf(options, target);

  const checkpoint = await readCheckpoint(paths, holder, reading);
  const entries = checkpoint.entries.filter((entry) => !isOptimizerState(entry.name) && !isMarkedGradient(entry.name));
  if (!entries.some(isTensor)) throw holder.inputs[0].nothingToScan(skippedAmong(checkpoint.entries));
  if (target) refuseUnread(entries);
  refuseRepeatedNames(entries.filter(isTensor).filter(({ name }) => filter.selects(name)));
  const checkpointTarget = target ? new CheckpointTarget(entries, options.unverified ?? false) : undefined;
  const scope = new Scope(entries, filter, checkpointTarget?.linear);
  refuseNothingToPlan(scope);
  const request = checkpointTarget?.requestFor(asked, scope, options.formats === undefined) ?? asked;

  const gradients = options.gradients && (await holder.entriesOf(await Inputs.find(options.gradients, reading)));
  const adam = gradients ? undefined : await adamStateOf(checkpoint, context, "Pass --gradients.");
  const importances = gradients
    ? fromGradients(gradients, entries, scope.planned())
    : adam && fromSecondMoments(adam.states, scope.planned());
  if (!importances) throw noStateError(paths);
  const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
  const writeOutputs = prepareOutputs(PLAN_KINDS, options, inputPaths);

  const { source, byWeight } = importances;
  const { warnings, casts, ...outcome } = await makePlan(scope, importances, request, context);
  checkpointTarget?.check(scope, casts);
  const unread = unreadAmong(skippedAmong([...checkpoint.entries, ...(gradients ?? adam?.beside ?? [])]));
  const passedOver = skippedAmong(entries).filter(({ code }) => code !== "unread");
  const skipped = [...passedOver, ...unread].filter(({ name }) => filter.selects(name));
  const files = new Set([...byWeight.values()].flatMap(({ tensors }) => tensors.map(({ file }) => file)));
  const result: Plan = {
    schemaVersion: PLAN_VERSION,
    kind: "plan",
    tool: { name: "precision-scan", version: packageVersion() },
    warnings: [
      ...castWarnings(request.casts),
      ...context.inputWarnings(),
      ...unreadWarnings(skipped),
      ...(adam?.warnings ?? []),
      ...warnings,
    ],
    for: target,
    importance: { source, files: [...files] },
    casts: request.casts.map(({ id, bitsPerValue }) => ({ id, bitsPerValue })),
    maxBits: request.maxBits,
    ...outcome,
    skipped,
  };
  await writeOutputs(result);
  return result;
}

export async function run(paths: string[], options: PlanOptions, surroundings: Surroundings): Promise<Outcome> {
  return outcomeOf(await withContext(options, surroundings, (context) => plan(paths, options, context)), viewOf);
}
