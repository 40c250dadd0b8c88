import { type Filter, filterOf } from "../inputs/filter.js";
import { type FileMember, Inputs, type ReadOptions, skippedAmong } from "../inputs/inputs.js";
import { type Holder, holding, isTensor } from "../inputs/open-tensors.js";
import { CheckpointTarget } from "../plan/checkpoint-target.js";
import {
  fromGradients,
  fromSecondMoments,
  HOW_TO_SAVE_GRADIENTS,
  type Importances,
  isMarkedGradient,
} from "../plan/importance.js";
import { makePlan, type Request, refuseNothingToPlan, tooFewBits } from "../plan/plan.js";
import { PLAN_TARGETS, PLAN_VERSION, type Plan, type PlanTarget } from "../plan/schema.js";
import { Scope } from "../plan/scope.js";
import { PLAN_KINDS } from "../render/outputs.js";
import { unreadAmong } from "../report/coverage.js";
import { InputError, type Warning } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import { didYouMean } from "../support/suggestions.js";
import { listed, printable, quoted } from "../support/text.js";
import {
  adamStateOf,
  isOptimizerState,
  readCheckpoint,
  refuseRepeatedNames,
  unreadWarnings,
} from "../updates/checkpoint.js";
import type { Contents } from "../updates/contents.js";
import { refuseUnread } from "../write/checkpoint/loading.js";
import { checkCast } from "../write/checkpoint/packing.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  listOf,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "./options/common.js";
import { prepareOutputs } from "./options/outputs.js";
import { parsePositive } from "./options/quantities.js";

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
  members: readonly FileMember[];
  warnings: Warning[];
}

interface Model {
  paths: string[];
  checkpoint: Contents;
  members: FileMember[];
  scope: Scope;
}

async function inGradients(paths: string[], model: Model, holder: Holder, reading: ReadOptions): Promise<Found> {
  const members = await holder.membersOf(await Inputs.find(paths, reading));
  return { importances: fromGradients(members, model.members, model.scope.planned()), members, warnings: [] };
}

async function inAdamState(model: Model, holder: Holder, reading: ReadOptions, filter: Filter): Promise<Found> {
  const paired = await adamStateOf(model.checkpoint, { holder, reading, filter, wayOut: "Pass --gradients." });
  if (!paired) {
    throw new InputError(
      `${listed(model.paths.map(printable))} has no Adam state, and a cast's error alone does not tell how much harm it does.\n` +
        HOW_TO_SAVE_GRADIENTS,
    );
  }
  const importances = fromSecondMoments(paired.states, model.scope.planned());
  return { importances, members: paired.beside, warnings: paired.warnings };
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
    const members = checkpoint.members.filter((member) => !isOptimizerState(member) && !isMarkedGradient(member));
    if (!members.some(isTensor)) throw holder.inputs[0].nothingToScan(skippedAmong(checkpoint.members));
    if (target) refuseUnread(members);
    refuseRepeatedNames(members.filter(isTensor).filter(({ name }) => filter.selects(name)));
    const checkpointTarget = target ? new CheckpointTarget(members, options.unverified ?? false) : undefined;
    const scope = new Scope(members, filter, checkpointTarget?.linear);
    refuseNothingToPlan(scope);
    const request = checkpointTarget?.requestFor(asked, scope, options.formats === undefined) ?? asked;
    const model = { paths, checkpoint, members, scope };
    const found =
      gradientPaths.length > 0
        ? await inGradients(gradientPaths, model, holder, reading)
        : await inAdamState(model, holder, reading, filter);
    const inputPaths = holder.inputs.flatMap((inputs) => inputs.paths());
    const writeOutputs = prepareOutputs(PLAN_KINDS, options, inputPaths);

    const { source, byWeight } = found.importances;
    const { warnings, casts, ...outcome } = await makePlan(scope, found.importances, request, { threads, onProgress });
    checkpointTarget?.check(scope, casts);
    const unread = unreadAmong(skippedAmong([...checkpoint.members, ...found.members]));
    const passedOver = skippedAmong(members).filter(({ code }) => code !== "unread");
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
