/** A plan from a program: its calls give the importance, and then measure what `cast` writes. */

import { join } from "node:path";
import { Inputs } from "../../../inputs/inputs.js";
import { holding, isTensor } from "../../../inputs/open-tensors.js";
import { withScratch } from "../../../program/scratch.js";
import { FLOAT32 } from "../../../tensor/dtypes.js";
import { type CastOption, weigh } from "../damage.js";
import type { Job, Planning } from "../plan.js";
import { Sizes } from "../sizes.js";
import { Replays } from "./replays.js";
import { Forecast, smallestWithin } from "./search.js";
import { type Session, withProgram } from "./session.js";
import { type Tried, Writer } from "./written.js";

async function menusFrom(job: Job, { parts, scratch }: Session, replays: Replays): Promise<CastOption[][]> {
  const { scope, threads } = job;
  const linked = parts.linked();
  scope.keep((tensor) => (linked.has(tensor) ? undefined : "not-called"));
  const path = join(scratch, "importance.safetensors");
  await replays.learn(scope.planned(), path);
  return holding(async (holder) => {
    const roots = (await holder.entriesOf(await Inputs.find([path], {}))).filter(isTensor);
    const byWeight = new Map(roots.map((root) => [scope.tensors[Number(root.name)], { tensors: [root], factor: 1 }]));
    return weigh(job, { source: "program", byWeight }, { threads });
  });
}

async function planIn(session: Session, job: Job): Promise<Planning> {
  const { limit } = job;
  const { parts } = session;
  const dtype = job.checkpoint?.dtype;
  parts.refuseOtherWeights();
  parts.refusePieces();

  const replays = new Replays(session, job.onProgress);
  await replays.load(({ values }) => values);
  await replays.expect();
  const sizes = new Sizes(job, await menusFrom(job, session, replays), limit?.flag === "--bits" ? "bits" : "bytes");
  const sized = limit && limit.flag !== "--max-output-error" ? sizes.limitedTo(limit) : undefined;

  const writer = new Writer(job, session.scratch, replays);
  const uniform = await writer.tryUniform(sizes);
  const floor = uniform.find(({ cast }) => cast === dtype?.format?.name)?.error ?? 0;
  const packed = uniform.flatMap((one) => one.packed ?? []);
  const forecast = new Forecast(floor, packed);
  const { tried, keepsMargin } =
    limit?.flag === "--max-output-error"
      ? await smallestWithin(limit.value, sizes.frontier, forecast, (point) => writer.tryOut(sizes.at(point)))
      : { tried: sized && (await writer.tryOut(sized)), keepsMargin: false };

  const heldOut = replays.isHeldOut;
  const rareErrorOf = ({ damage, error }: Tried): number => Math.max(forecast.rareError(damage), error ?? 0);
  return {
    importance: { source: "program", files: [] },
    sizes,
    chosen: tried,
    warnings: parts.warnings(),
    measurement: {
      predict: (damage) => forecast.error(damage),
      outputError: tried ? { predicted: forecast.error(tried.damage), measured: tried.error, heldOut } : null,
      program: {
        modules: parts.kept.map(({ name }) => name),
        learntFrom: replays.learntFrom.length,
        measuredOn: replays.measuredOn.length,
        heldOut,
        dtype: tried?.dtype ?? (dtype ?? FLOAT32).name,
        floor,
        rareError: tried && forecast.rareMultiple > 0 ? rareErrorOf(tried) : null,
        keepsMargin,
        worstOutput: tried?.output ?? null,
        broke: tried?.broke ?? null,
        uniform: uniform.map(({ cast, bytes, error }) => ({ cast, bytes, outputError: error })),
      },
    },
  };
}

export function planFromProgram(job: Job): Promise<Planning> {
  return withScratch((scratch) => withProgram(job, scratch, (session) => planIn(session, job)));
}
