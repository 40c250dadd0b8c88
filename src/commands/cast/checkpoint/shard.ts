/** Writes one file of a checkpoint. Every tensor's place is known first, so the threads fill it in side by side. */

import { closeSync, fsyncSync, ftruncateSync, openSync } from "node:fs";
import { bytesOf } from "../../../bytes/source.js";
import { spansWithAmaxes, submitForAmax } from "../../../measure/amax-passes.js";
import { cutSpan, spansOf } from "../../../measure/spans.js";
import { statsOf } from "../../../measure/stats.js";
import { emptyTally, merge, type Tally } from "../../../measure/tally.js";
import { awaitedLater, type Threads } from "../../../measure/threads/threads.js";
import { FP32, isIntegerFormat } from "../../../numerics/formats.js";
import { needsTensorAmax } from "../../../numerics/scaling.js";
import type { ScaledCast } from "../../../output/checkpoint/packing.js";
import {
  isPacked,
  type PackedEntry,
  packingOfEntry,
  type Written,
  writtenAs,
} from "../../../output/checkpoint/written.js";
import { safetensorsLayout } from "../../../output/tensor-files/containers.js";
import { groupBy } from "../../../support/collections.js";
import { InputError } from "../../../support/errors.js";
import { counted, quoted } from "../../../support/text.js";
import { denseBytes } from "../../../tensor/dense.js";
import type { Choices } from "../conversion.js";
import { encodedChunks, storedChunks } from "../encode.js";
import { type OpenFile, QUANTISE, writeAt } from "./quantise.js";

/** Values in a task. Each thread holds their codes, and sixteen threads must fit in memory. */
const PIECE = 2 ** 20;

/** The float32 that puts a tensor's amax at the top of both levels of a two-level cast. */
function globalScaleOf({ format, scaling: { scaleFormat } }: ScaledCast, amax: number): number {
  if (!scaleFormat || amax === 0) return 1;
  return Math.fround(Math.min((format.max * scaleFormat.max) / amax, FP32.max));
}

export class ShardWriter {
  /** What the packed casts did, as it was measured while they were written. */
  readonly choices: Choices = new Map();
  private readonly fusedLayers: Map<string, PackedEntry[]>;
  private readonly amaxes = new Map<Written, Promise<number>>();

  constructor(
    entries: Written[],
    private readonly threads: Threads,
    private readonly onValues: (count: number) => void,
  ) {
    const twoLevel = entries.filter(isPacked).filter(({ cast }) => cast.scaling.scaleFormat);
    this.fusedLayers = groupBy(twoLevel, ({ fused, name }) => fused ?? name);
  }

  /**
   * Resolves when the threads are ready for more, and the amax may come later. An engine has one scale for a fused
   * matrix, so its layers take the amax of them all.
   */
  private async submitForAmax(entry: PackedEntry): Promise<{ amax?: Promise<number> }> {
    if (needsTensorAmax(entry.cast) && !this.amaxes.has(entry)) {
      const fused = entry.cast.scaling.scaleFormat ? this.fusedLayers.get(entry.fused ?? entry.name) : undefined;
      const layers = fused ?? [entry];
      const own: (Float64Array | Promise<Float64Array>)[] = [];
      for (const { source } of layers) own.push((await submitForAmax(source.values, this.threads)).amaxes);
      const amax = awaitedLater(Promise.all(own).then((all) => all.reduce((most, [one]) => Math.max(most, one), 0)));
      for (const layer of layers) this.amaxes.set(layer, amax);
    }
    return { amax: this.amaxes.get(entry) };
  }

  private keep({ source, cast }: PackedEntry, tallies: Tally[]): void {
    const { file, name, values } = source;
    const tally = emptyTally(1);
    for (const part of tallies) merge(tally, part);
    if (tally.nan > 0) {
      throw new InputError(
        `${quoted(name)} has NaN or Inf in ${counted(tally.nan, "value")}, for which no scale can be found.\nMend the model, or keep the tensor as stored with --exclude.`,
      );
    }
    const measured = { file, name, dtype: values.dtype.name, shape: values.shape, ...statsOf(tally, [cast]) };
    this.choices.set(source, { cast, measured });
  }

  /** Resolves when the threads are ready for more. `done` resolves when this entry is in the file. */
  private async writePacked(
    entry: PackedEntry,
    file: OpenFile,
    places: number[],
    amax?: number,
  ): Promise<{ done: Promise<void> }> {
    const { cast } = entry;
    const { values } = entry.source;
    const [codesAt, scalesAt, extraAt] = places;
    const { codes, scaleDtype } = packingOfEntry(entry);
    const spans = await spansWithAmaxes(values, [cast], this.threads, amax);
    const globalScale = globalScaleOf(cast, spans[0].tensorAmax);
    if (isIntegerFormat(cast.format)) writeAt(file, extraAt, bytesOf(BigInt64Array.from(values.shape, BigInt)));
    if (cast.scaling.scaleFormat) writeAt(file, extraAt, bytesOf(Float32Array.of(globalScale)));
    const rowBytes = denseBytes(codes) / codes.shape[0];
    const results: (Tally | Promise<Tally>)[] = [];
    for (const span of spans.flatMap((whole) => cutSpan(whole, [cast], PIECE))) {
      const job = { span, cast, scaleDtype, globalScale, file, codesAt, rowBytes, scalesAt };
      const { result } = await this.threads.submit(QUANTISE, job, [values], span.count);
      results.push(result);
      this.onValues(span.count);
    }
    return { done: Promise.all(results).then((tallies) => this.keep(entry, tallies)) };
  }

  private async writePlain({ source: { values }, cast }: Written, file: OpenFile, start: number): Promise<void> {
    let position = start;
    for (const span of spansOf(values, [])) {
      for await (const chunk of cast ? encodedChunks([span], cast, this.threads) : storedChunks([span])) {
        writeAt(file, position, chunk);
        position += chunk.length;
      }
      this.onValues(span.count);
      // A signal gets its turn.
      await new Promise(setImmediate);
    }
  }

  private async fill(file: OpenFile, entries: Written[], metadata: Map<string, string>): Promise<void> {
    const { header, places, size } = safetensorsLayout(entries.flatMap(writtenAs), metadata);
    ftruncateSync(file.descriptor, size);
    writeAt(file, 0, header);
    const pending: Promise<unknown>[] = [];
    const failures: unknown[] = [];
    const track = (done: Promise<void>): number => pending.push(done.catch((error) => failures.push(error)));
    try {
      for (const entry of entries) {
        if (failures.length > 0) break;
        const at = writtenAs(entry).map(({ name }) => places.get(name) ?? 0);
        if (!isPacked(entry)) {
          await this.writePlain(entry, file, at[0]);
          continue;
        }
        const { amax } = await this.submitForAmax(entry);
        if (amax) track(amax.then(async (found) => (await this.writePacked(entry, file, at, found)).done));
        else track((await this.writePacked(entry, file, at)).done);
      }
    } finally {
      // None of them may go on to write once the file is closed.
      await Promise.all(pending);
    }
    if (failures.length > 0) throw failures[0];
    fsyncSync(file.descriptor);
  }

  async write(path: string, label: string, entries: Written[], metadata: Map<string, string>): Promise<void> {
    const descriptor = openSync(path, "wx");
    try {
      await this.fill({ descriptor, label }, entries, metadata);
    } catch (error) {
      // A worker must not write to a descriptor that has been closed, and perhaps given to another file.
      await this.threads.close();
      throw error;
    } finally {
      closeSync(descriptor);
    }
  }
}
