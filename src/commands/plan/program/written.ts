/** Measures what `cast` writes, by running it and reading its output back. */

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { underEveryName } from "../../../inputs/aliases.js";
import { Inputs } from "../../../inputs/inputs.js";
import { type HeldTensor, holding } from "../../../inputs/open-tensors.js";
import { openModelFolder } from "../../../output/checkpoint/model-folder.js";
import type { Casts } from "../../../output/checkpoint/storage.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../../output/plan-file.js";
import type { Parent } from "../../../program/program.js";
import { attempt, type Warning } from "../../../support/errors.js";
import { FLOAT32 } from "../../../tensor/dtypes.js";
import type { CommandSpec } from "../../spec.js";
import type { PlanOptions } from "../request.js";
import type { Scope } from "../scope.js";
import { brokenBy, type Measured, type Replays } from "./replays.js";

export interface Casting {
  path: string;
  options: PlanOptions;
  scope: Scope;
  parent: Parent;
  cast: CommandSpec;
}

/** What is read of `cast --json`. */
interface CastResult {
  warnings: Warning[];
  written: boolean;
  writtenBytes: number;
  tensors: { name: string; aliasOf?: string }[];
  checkpoint?: { dtype: string };
}

export type Written = Measured & { bytes: number; dtype: string };

export class Writer {
  private outputs = 0;

  constructor(
    private readonly casting: Casting,
    private readonly isCheckpoint: boolean,
    private readonly scratch: string,
    private readonly replays: Replays,
  ) {}

  measurePlan(casts: Casts): Promise<Written> {
    const { scope } = this.casting;
    const tensors = scope.tensors.map((tensor) => {
      const { file, name } = tensor;
      return { file, name, cast: casts.get(tensor)?.id ?? null, kept: scope.kept.get(tensor) };
    });
    const plan = join(this.scratch, "plan.json");
    const text = JSON.stringify({ schemaVersion: PLAN_VERSION, for: this.isCheckpoint ? PLAN_TARGET : null, tensors });
    attempt("write a temporary plan", () => writeFileSync(plan, text));
    return this.measure({ plan });
  }

  async measure(how: { plan: string } | { to: string }): Promise<Written> {
    const { path, options, parent, cast } = this.casting;
    const { threads, unverified, dtype: rawDtype, shape, offset, asStored } = options;
    const output = join(this.scratch, `cast-${this.outputs++}${this.isCheckpoint ? "/" : ".safetensors"}`);
    const flags = { threads, unverified, dtype: rawDtype, shape, offset, asStored, allowUnread: true, output, ...how };
    try {
      const result = (await cast.run([path], flags, { parent })).data as CastResult;
      // One file says nothing of the type to run in.
      const dtype = result.checkpoint?.dtype ?? FLOAT32.name;
      const written = { bytes: result.writtenBytes, dtype };
      if (!result.written) return { ...written, ...brokenBy("a weight overflows") };
      await this.load(this.isCheckpoint ? openModelFolder(output).weights : output, result);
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
      await this.replays.load(
        ({ name, values }: HeldTensor) => byName.get(name) ?? byName.get(aliases.get(name) ?? "") ?? values,
      );
    });
  }
}
