/** What writing a file and writing a folder share: the job, what each tensor's cast does to it, and the result. */

import type { Inputs, Skipped } from "../../inputs/inputs.js";
import type { HeldTensor, Operand } from "../../inputs/open-tensors.js";
import { type Measured, measureEntries } from "../../measure/entries.js";
import type { CastStats } from "../../measure/stats.js";
import type { Cast } from "../../numerics/casts.js";
import { addSquares, emptySum, normRatio } from "../../numerics/square-sum.js";
import type { Options } from "../../options/common.js";
import type { Context } from "../../options/context.js";
import type { Stored, Written } from "../../output/checkpoint/packing.js";
import type { Placed } from "../../output/tensor-files/layout.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import { storedBytes } from "../../tensor/values.js";
import type { EngineSupport } from "./checkpoint/engines.js";
import type { SavedPlan } from "./saved-plan.js";

export type CastOptions = Options & { to?: string; plan?: string; output: string; unverified?: boolean };

/** One cast, the best of several for each tensor, or a plan's. */
export interface Request {
  /** Every cast that a tensor may get. */
  casts: Cast[];
  isAuto?: boolean;
  plan?: SavedPlan;
}

export type Job = Context & Request & { path: string; options: CastOptions };

/** What a tensor is cast to, and what the scan found that this does to it. */
export interface Choice {
  cast: Cast;
  measured: Measured;
}

export type Choices = Map<HeldTensor, Choice>;

interface Figures {
  /** One that is carried as stored has a null `cast`, and no figures. */
  tensors: (Operand &
    Partial<CastStats> & { writtenDtype: string; writtenBytes: number; aliasOf?: string; cast: string | null })[];
  /** Of the values alone, without any header. */
  storedBytes: number;
  writtenBytes: number;
  /** Over the tensors that are cast. Null for an overflow. */
  l2Error: number | null;
}

/** With `--json` it is printed as it is. */
export interface CastResult extends Figures {
  output: string;
  /** False when a finite value would have become Inf or NaN. */
  written: boolean;
  warnings: Warning[];
  /** The types that the output holds but does not name. */
  unrecordedDtypes: string[];
  notCarried: Skipped[];
  /** For a folder: how many weights are packed as codes and scales, and the files that are copied as they are. */
  checkpoint?: {
    packed: number;
    copied: string[];
    engines: EngineSupport[];
    /** The type that `config.json` has the model run in, and the type that it ran in. */
    dtype: string;
    sourceDtype: string;
    /** False if `--unverified` packed it. */
    verified: boolean;
  };
}

export function nothingToCast({ path }: Job, why: string): InputError {
  return new InputError(`nothing to cast in ${printable(path)}: ${why}.`);
}

/** Measures each tensor under its own cast alone. */
export async function measureChoices({ threads }: Job, inputs: Inputs, casts: [HeldTensor, Cast][]): Promise<Choices> {
  const choices: Choices = new Map();
  for (const group of groupBy(casts, ([, { id }]) => id).values()) {
    const [[, cast]] = group;
    const tensors = group.map(([tensor]) => tensor);
    const measurements = await measureEntries(inputs, { casts: [cast], scale: 1 }, threads, tensors);
    for (const [index, measured] of measurements.tensors.entries()) choices.set(tensors[index], { cast, measured });
  }
  return choices;
}

/** Null if any tensor overflows. */
export function pooledError(choices: Choices): number | null {
  const error = emptySum();
  const energy = emptySum();
  for (const { cast, measured } of choices.values()) {
    const l2 = measured.casts[cast.id].error?.l2;
    if (l2 === undefined) return null;
    addSquares(error, measured.rms * l2, measured.nonzero + measured.zeros);
    addSquares(energy, measured.rms, measured.nonzero + measured.zeros);
  }
  return normRatio(error, energy);
}

/** `storedAs` gives what an entry becomes in the output, with its values or codes first. */
export function figuresOf(
  placed: Placed[],
  entries: Written[],
  choices: Choices,
  storedAs: (entry: Written) => Stored[],
): Figures {
  const tensors = entries.map((entry) => {
    const { name, source } = entry;
    const choice = entry.cast && choices.get(source);
    const stored = storedAs(entry);
    return {
      file: source.file,
      name,
      shape: source.values.shape,
      dtype: source.values.dtype.name,
      writtenDtype: stored[0].dtype.name,
      writtenBytes: sumOf(stored, denseBytes),
      ...(name !== source.name && { aliasOf: source.name }),
      cast: choice?.cast.id ?? null,
      ...choice?.measured.casts[choice.cast.id],
    };
  });
  // A tied tensor is stored once.
  const sources = new Set(placed.map(({ source }) => source));
  return {
    tensors,
    storedBytes: sumOf([...sources], ({ values }) => storedBytes(values)),
    writtenBytes: sumOf(tensors, ({ writtenBytes }) => writtenBytes),
    l2Error: pooledError(choices),
  };
}
