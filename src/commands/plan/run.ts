import { adamStateOf, readCheckpoint, refuseRepeatedNames, unreadWarnings } from "../../inputs/adam/checkpoint.js";
import type { Contents } from "../../inputs/adam/contents.js";
import { type Filter, filterOf } from "../../inputs/filter.js";
import { type FileEntry, Inputs, type ReadOptions, skippedAmong } from "../../inputs/inputs.js";
import { type Holder, holding, isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { isMarkedGradient } from "../../model/roles.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  listOf,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "../../options/common.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parsePositive } from "../../options/quantities.js";
import { refuseUnread } from "../../output/checkpoint/loading.js";
import { checkCast } from "../../output/checkpoint/packing.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { PLAN_VERSION } from "../../output/plan-file.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError, type Warning } from "../../support/errors.js";
import { packageVersion } from "../../support/package.js";
import { didYouMean } from "../../support/suggestions.js";
import { listed, printable, quoted } from "../../support/text.js";
import { CheckpointTarget } from "./checkpoint-target.js";
import { fromGradients, fromSecondMoments, HOW_TO_SAVE_GRADIENTS, type Importances } from "./importance.js";
import { makePlan, type Request, refuseNothingToPlan, tooFewBits } from "./plan.js";
import { PLAN_TARGETS, type Plan, type PlanTarget } from "./schema.js";
import { Scope } from "./scope.js";

const PLAN_KINDS: OutputKinds<Plan> = {
  ".json": async () => renderJson,
  ".html": async () => (await import("./html.js")).planHtml,
  ".md": async () => (await import("./markdown.js")).planMarkdown,
};

export type PlanOptions = CastOptions &
  InputOptions & {
    gradients?: string[];
    bits?: string;
    for?: string;
    output?: string[];
    threads?: string;
    unverified?: boolean;
  };

const DEFAULT_CASTS = ["nvfp4", "fp8-e4m3:per-row", "bf16"];

function targetOf(text: string | undefined): PlanTarget | null {
  const target = PLAN_TARGETS.find((known) => known === text?.toLowerCase());
  if (text === undefined || target) return target ?? null;
  throw new InputError(
    `unknown --for ${quoted(text)}.${didYouMean(text, PLAN_TARGETS)}\nIt takes ${listed(PLAN_TARGETS)}.`,
  );
}

function requestOf(options: PlanOptions, target: PlanTarget | null): Request {
  const casts = castsOf(options, DEFAULT_CASTS).sort((left, right) => left.bitsPerValue - right.bitsPerValue);
  const maxBits = options.bits === undefined ? null : parsePositive(options.bits, "--bits");
  const [{ id, bitsPerValue }] = casts;
  if (maxBits !== null && maxBits < bitsPerValue) throw tooFewBits(maxBits, bitsPerValue, `the narrowest cast, ${id}`);
  if (target) casts.forEach(checkCast);
  return { casts, maxBits, canStore: () => true };
}

/** What the importance was found in, besides the checkpoint. */
interface Found {
  importances: Importances;
  entries: readonly FileEntry[];
  warnings: Warning[];
}

interface Model {
  paths: string[];
  checkpoint: Contents;
  entries: FileEntry[];
  scope: Scope;
}

async function inGradients(paths: string[], model: Model, holder: Holder, reading: ReadOptions): Promise<Found> {
  const entries = await holder.entriesOf(await Inputs.find(paths, reading));
  return { importances: fromGradients(entries, model.entries, model.scope.planned()), entries, warnings: [] };
}

async function inAdamState(model: Model, holder: Holder, reading: ReadOptions, filter: Filter): Promise<Found> {
  const paired = await adamStateOf(model.checkpoint, { holder, reading, filter, hint: "Pass --gradients." });
  if (!paired) {
    throw new InputError(
      `${listed(model.paths.map(printable))} has no Adam state, and a cast's error alone does not tell how much harm it does.\n` +
        HOW_TO_SAVE_GRADIENTS,
    );
  }
  const importances = fromSecondMoments(paired.states, model.scope.planned());
  return { importances, entries: paired.beside, warnings: paired.warnings };
}

export async function plan(paths: string[], options: PlanOptions, { stdin, onProgress }: Surroundings): Promise<Plan> {
  const target = targetOf(options.for);
  const asked = requestOf(options, target);
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const reading = readOptionsOf(options, { stdin });
  const gradientPaths = listOf(options.gradients);

  return holding(async (holder) => {
    const checkpoint = await readCheckpoint(paths, holder, reading);
    const entries = checkpoint.entries.filter(
      (entry) => !isOptimizerState(entry.name) && !isMarkedGradient(entry.name),
    );
    if (!entries.some(isTensor)) throw holder.inputs[0].nothingToScan(skippedAmong(checkpoint.entries));
    if (target) refuseUnread(entries);
    refuseRepeatedNames(entries.filter(isTensor).filter(({ name }) => filter.selects(name)));
    const checkpointTarget = target ? new CheckpointTarget(entries, options.unverified ?? false) : undefined;
    const scope = new Scope(entries, filter, checkpointTarget?.linear);
    refuseNothingToPlan(scope);
    const request = checkpointTarget?.requestFor(asked, scope, options.formats === undefined) ?? asked;
    const model = { paths, checkpoint, entries, scope };
    const found =
      gradientPaths.length > 0
        ? await inGradients(gradientPaths, model, holder, reading)
        : await inAdamState(model, holder, reading, filter);
    const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
    const writeOutputs = prepareOutputs(PLAN_KINDS, options, inputPaths);

    const { source, byWeight } = found.importances;
    const { warnings, casts, ...outcome } = await makePlan(scope, found.importances, request, { threads, onProgress });
    checkpointTarget?.check(scope, casts);
    const unread = unreadAmong(skippedAmong([...checkpoint.entries, ...found.entries]));
    const passedOver = skippedAmong(entries).filter(({ code }) => code !== "unread");
    const skipped = [...passedOver, ...unread].filter(({ name }) => filter.selects(name));
    const files = new Set([...byWeight.values()].flatMap(({ tensors }) => tensors.map(({ file }) => file)));
    const result: Plan = {
      schemaVersion: PLAN_VERSION,
      kind: "plan",
      tool: { name: "precision-scan", version: packageVersion() },
      warnings: [
        ...castWarnings(request.casts),
        ...holder.warnings,
        ...filter.unmatched(),
        ...unreadWarnings(skipped),
        ...found.warnings,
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
  });
}
