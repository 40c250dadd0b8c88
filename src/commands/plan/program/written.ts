/** Measures what `cast` writes, by running it and reading its output back. */

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Inputs } from "../../../inputs/inputs.js";
import { holding, underEveryName } from "../../../inputs/open-tensors.js";
import { parseCast } from "../../../numerics/casts.js";
import { weightsIn } from "../../../output/checkpoint/model.js";
import { type Casts, valuesIn } from "../../../output/checkpoint/storage.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../../output/plan-file.js";
import { attempt, type Warning } from "../../../support/errors.js";
import { FLOAT32 } from "../../../tensor/dtypes.js";
import type { Job } from "../plan.js";
import { type Choice, isSameChoice, type Sizes } from "../sizes.js";
import { brokenBy, type Measured, type Replays } from "./replays.js";

/** What is read of `cast --json`. */
interface CastResult {
  warnings: Warning[];
  written: boolean;
  writtenBytes: number;
  tensors: { name: string; aliasOf?: string }[];
  checkpoint?: { dtype: string };
}

type Written = Measured & { bytes: number; dtype: string };
export type Tried = Written & Choice;
type Uniform = Written & { cast: string; packed?: Tried };

const FP16 = parseCast("fp16");

export class Writer {
  private readonly tried: Tried[] = [];
  private outputs = 0;

  constructor(
    private readonly job: Job,
    private readonly scratch: string,
    private readonly replays: Replays,
  ) {}

  /** Each choice is written and replayed once. */
  async tryOut(choice: Choice): Promise<Tried> {
    const written = this.tried.find((known) => isSameChoice(known, choice)) ?? (await this.measurePlan(choice.casts));
    const tried = { ...written, ...choice };
    this.tried.push(tried);
    return tried;
  }

  /** FP16 and the model's own 16 bits, as `cast --to` writes them, and each other candidate in every planned tensor. */
  async tryUniform(sizes: Sizes): Promise<Uniform[]> {
    const { scope, casts, checkpoint } = this.job;
    const uniform: Uniform[] = [];
    if (checkpoint) {
      const own = checkpoint.dtype.bytes === 2 ? checkpoint.dtype.format : undefined;
      for (const to of new Set([FP16.id, own?.name ?? FP16.id]))
        uniform.push({ cast: to, ...(await this.measure({ to })) });
    } else {
      const written = await this.measurePlan(new Map(scope.planned().map((tensor) => [tensor, FP16])));
      uniform.push({ ...written, cast: FP16.id, bytes: 2 * valuesIn(scope.planned()) + this.job.restBytes() });
    }
    for (const cast of casts) {
      const choice = uniform.some((known) => known.cast === cast.id) ? undefined : sizes.uniform(cast);
      const tried = choice && (await this.tryOut(choice));
      if (tried) uniform.push({ ...tried, cast: cast.id, packed: cast.scaling ? tried : undefined });
    }
    return uniform.sort((left, right) => left.bytes - right.bytes);
  }

  private measurePlan(casts: Casts): Promise<Written> {
    const { scope, checkpoint } = this.job;
    const tensors = scope.tensors.map((tensor) => {
      const { file, name } = tensor;
      return { file, name, cast: casts.get(tensor)?.id ?? null, kept: scope.kept.get(tensor) };
    });
    const plan = join(this.scratch, "plan.json");
    const text = JSON.stringify({ schemaVersion: PLAN_VERSION, for: checkpoint ? PLAN_TARGET : null, tensors });
    attempt("write a temporary plan", () => writeFileSync(plan, text));
    return this.measure({ plan });
  }

  private async measure(how: { plan: string } | { to: string }): Promise<Written> {
    const { paths, options, parent, cast, checkpoint } = this.job;
    const { threads, unverified, dtype: rawDtype, shape, offset, asStored } = options;
    const output = join(this.scratch, `cast-${this.outputs++}${checkpoint ? "/" : ".safetensors"}`);
    const flags = { threads, unverified, dtype: rawDtype, shape, offset, asStored, allowUnread: true, output, ...how };
    try {
      const result = (await cast.run(paths, flags, { parent })).data as CastResult;
      // One file says nothing of the type to run in.
      const dtype = result.checkpoint?.dtype ?? FLOAT32.name;
      const written = { bytes: result.writtenBytes, dtype };
      if (!result.written) return { ...written, ...brokenBy("a weight overflows") };
      await this.load(checkpoint ? weightsIn(output) : output, result);
      return { ...written, ...(await this.replays.measure(dtype)) };
    } finally {
      rmSync(output, { recursive: true, force: true });
    }
  }

  private load(weights: string, result: CastResult): Promise<void> {
    return holding(async (holder) => {
      const entries = underEveryName(await holder.entriesOf(await Inputs.find([weights], {})));
      const byName = new Map(entries.map(({ name, values }) => [name, values]));
      // Of a tied tensor's names a checkpoint may keep any.
      const aliases = new Map(result.tensors.map(({ name, aliasOf }) => [aliasOf, name]));
      // One that is missing is a head that the loader ties again, and so has no weight of its own.
      await this.replays.load(({ name, values }) => byName.get(name) ?? byName.get(aliases.get(name) ?? "") ?? values);
    });
  }
}
