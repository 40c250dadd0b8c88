/** A plan from a program: its calls give the importance, and then measure what `cast` writes. */

import { join } from "node:path";
import { Inputs } from "../../../inputs/inputs.js";
import { holding, isTensor } from "../../../inputs/open-tensors.js";
import { parseCast } from "../../../numerics/casts.js";
import type { Context } from "../../../options/context.js";
import { sumOf } from "../../../support/collections.js";
import { type Dtype, FLOAT32 } from "../../../tensor/dtypes.js";
import { countOf } from "../../../tensor/values.js";
import type { Option } from "../choice.js";
import type { Importance } from "../importance.js";
import { type Damages, weigh } from "../menus.js";
import type { Planning } from "../plan.js";
import type { Request } from "../request.js";
import { type Choice, isSameChoice, Sizes, storedBytesOf } from "../sizes.js";
import { Fingerprints } from "./pairing.js";
import { Parts } from "./parts.js";
import { Replays } from "./replays.js";
import { predictedError, search } from "./search.js";
import { type Session, withProgram } from "./session.js";
import { rareMultiple } from "./spread.js";
import { type Casting, Writer, type Written } from "./written.js";

interface Job extends Casting {
  request: Request;
  /** The type that the model runs in, if the plan is for a checkpoint. */
  dtype?: Dtype;
  context: Context;
}

type Tried = Written & { choice: Choice; damage: number };
type Uniform = Written & { cast: string; tried?: Tried };

const FP16 = parseCast("fp16");
/** The progress bar allows for this many casts being measured. */
const USUAL_CASTS = 6;
/** A uniform cast that measures within the limit is taken unless the other calls predict more than this many times it. */
const DOUBTFUL_FROM = 1.25;
/** How far over the limit one input in a hundred may be. */
const RARE_OVER_LIMIT = 1.5;

async function damagesFrom(
  { scope, request, context }: Job,
  { parts, scratch }: Session,
  replays: Replays,
): Promise<Damages> {
  const linked = parts.linked();
  scope.keep((tensor) => (linked.has(tensor) ? undefined : "not-called"));
  const path = join(scratch, "importance.safetensors");
  await replays.learn(scope.planned(), path);
  return holding(async (holder) => {
    const roots = (await holder.entriesOf(await Inputs.find([path], {}))).filter(isTensor);
    const byWeight = new Map(
      roots.map((root) => [scope.tensors[Number(root.name)], { tensors: [root], factor: 1 } satisfies Importance]),
    );
    return weigh(scope, { source: "program", byWeight }, request, { threads: context.threads });
  });
}

/** Each choice is written and replayed once. */
function trying(writer: Writer): (choice: Choice) => Promise<Tried> {
  const known: Tried[] = [];
  return async (choice) => {
    const written =
      known.find((tried) => isSameChoice(tried.choice, choice)) ?? (await writer.measurePlan(choice.casts));
    const tried = { ...written, choice, damage: choice.damage, bytes: choice.bytes };
    known.push(tried);
    return tried;
  };
}

/** FP16 and the model's own 16 bits, as `cast --to` writes them, and each other candidate in every planned tensor. */
async function measureUniform(
  { scope, request, dtype }: Job,
  sizes: Sizes,
  writer: Writer,
  tryOut: (choice: Choice) => Promise<Tried>,
): Promise<Uniform[]> {
  const uniform: Uniform[] = [];
  if (dtype) {
    const own = dtype.name === FLOAT32.name ? [] : [dtype.format?.name ?? FP16.id];
    for (const to of new Set([FP16.id, ...own])) uniform.push({ cast: to, ...(await writer.measure({ to })) });
  } else {
    const planned = scope.planned();
    const bytes = 2 * sumOf(planned, ({ values }) => countOf(values)) + storedBytesOf([...scope.kept.keys()]);
    uniform.push({
      cast: FP16.id,
      ...(await writer.measurePlan(new Map(planned.map((tensor) => [tensor, FP16])))),
      bytes,
    });
  }
  for (const cast of request.casts) {
    const choice = uniform.some((known) => known.cast === cast.id) ? undefined : sizes.uniform(cast);
    const tried = choice && (await tryOut(choice));
    if (tried) uniform.push({ ...tried, cast: cast.id, tried });
  }
  return uniform.sort((left, right) => left.bytes - right.bytes);
}

async function planIn(session: Session, job: Job): Promise<Planning> {
  const { scope, request, context, dtype } = job;
  const { limit } = request;
  const { parts, scratch } = session;
  parts.refuseOtherWeights();
  parts.refusePieces();

  let done = 0;
  const replays: Replays = new Replays(session, () => {
    const total = replays.learntFrom.length + (1 + USUAL_CASTS) * replays.measuredOn.length;
    context.onProgress?.(++done, Math.max(total, done + 1));
  });
  await replays.load(({ values }) => values);
  await replays.expect();
  const damages = await damagesFrom(job, session, replays);
  const sizes = new Sizes(scope, damages, request, limit?.flag === "--bits" ? "bits" : "bytes");
  const sized = limit && limit.flag !== "--max-output-error" ? sizes.limitedTo(limit) : undefined;

  const writer = new Writer(job, dtype !== undefined, scratch, replays);
  const tryOut = trying(writer);
  const uniform = await measureUniform(job, sizes, writer, tryOut);
  const floor = uniform.find(({ cast }) => cast === dtype?.format?.name)?.error ?? 0;
  const predict = (damage: number): number => predictedError(damage, floor);

  const packed = uniform.flatMap((one) => (one.tried && parseCast(one.cast).scaling ? one.tried : []));
  const multiples = parts.kept.map((_, part) =>
    rareMultiple(packed.map(({ byPart, damage }) => ({ errors: byPart[part] ?? [], predicted: predict(damage) }))),
  );
  const rareError = (damage: number): number => predict(Math.max(...multiples) ** 2 * damage);

  let tried = sized && (await tryOut(sized));
  let keepsMargin = false;
  if (limit?.flag === "--max-output-error") {
    const isSafe = ({ damage }: Option): boolean => rareError(damage) <= RARE_OVER_LIMIT * limit.value;
    const safe = sizes.frontier.filter((point, place, all) => isSafe(point) || place === all.length - 1);
    keepsMargin = sizes.frontier.some((point) => point.bytes < safe[0].bytes && predict(point.damage) <= limit.value);
    const found = await search(safe, limit.value, floor, (point) => tryOut(sizes.at(point)));
    const isWithin = ({ error }: Tried): boolean => error !== null && error <= limit.value;
    const isSound = (other: Tried): boolean =>
      isWithin(other) && isSafe(other.choice) && predict(other.damage) <= DOUBTFUL_FROM * limit.value;
    tried = packed.find((other) => isSound(other) && (other.bytes < found.bytes || !isWithin(found))) ?? found;
  }

  const heldOut = replays.isHeldOut;
  return {
    source: "program",
    damages,
    sizes,
    chosen: tried?.choice,
    warnings: parts.warnings(),
    measurement: {
      predict,
      outputError: tried ? { predicted: predict(tried.damage), measured: tried.error, heldOut } : null,
      program: {
        modules: parts.kept.map(({ name }) => name),
        learntFrom: replays.learntFrom.length,
        measuredOn: replays.measuredOn.length,
        heldOut,
        dtype: tried?.dtype ?? (dtype ?? FLOAT32).name,
        floor,
        rareError: tried && Math.max(...multiples) > 0 ? Math.max(rareError(tried.damage), tried.error ?? 0) : null,
        keepsMargin,
        worstOutput: tried?.output ?? null,
        broke: tried?.broke ?? null,
        uniform: uniform.map(({ cast, bytes, error }) => ({ cast, bytes, outputError: error })),
      },
    },
  };
}

export function planFromProgram(job: Job): Promise<Planning> {
  const { options, scope, context, parent } = job;
  const fingerprints = new Fingerprints(scope.tensors);
  const program = { command: options.program ?? [], printsToStderr: Boolean(options.json), parent };
  return withProgram(
    program,
    () => new Parts(scope, context.filter, fingerprints),
    (session) => planIn(session, job),
  );
}
