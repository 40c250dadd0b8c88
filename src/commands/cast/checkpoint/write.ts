/**
 * Writes a checkpoint: its shards, their index, its config and its other files. Every tensor's place in its shard is
 * known first, so the threads fill it in side by side.
 */

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { bytesOf } from "../../../bytes/source.js";
import type { HeldTensor } from "../../../inputs/open-tensors.js";
import { spansWithAmaxes, submitForAmax } from "../../../measure/amax-passes.js";
import { cutSpan, spansOf } from "../../../measure/spans.js";
import { statsOf } from "../../../measure/stats.js";
import { emptyTally, merge, type Tally } from "../../../measure/tally.js";
import { awaitedLater, type Threads, withThreads } from "../../../measure/threads/threads.js";
import { CONFIG_FILES } from "../../../model/files.js";
import { FP32, isIntegerFormat } from "../../../numerics/formats.js";
import { needsTensorAmax } from "../../../numerics/scaling.js";
import { writeFolderWhole } from "../../../output/atomic.js";
import {
  bytesTaken,
  isPacked,
  type Packed,
  scaleDtypeOf,
  storedAs,
  type Written,
} from "../../../output/checkpoint/packing.js";
import { valuesIn } from "../../../output/checkpoint/storage.js";
import { safetensorsLayout } from "../../../output/tensor-files/containers.js";
import { groupBy } from "../../../support/collections.js";
import { InputError } from "../../../support/errors.js";
import { counted, printable, quoted } from "../../../support/text.js";
import { denseBytes } from "../../../tensor/dense.js";
import type { Choice, Job } from "../conversion.js";
import { encodedChunks, storedChunks } from "../encode.js";
import { type Contents, configText } from "./config.js";
import { type OpenFile, QUANTISE, writeAt } from "./quantise.js";

/** What a packed cast did, as it was measured while it was written. */
type Outcome = [HeldTensor, Choice];

/** Values in a task. Each thread holds their codes, and sixteen threads must fit in memory. */
const PIECE = 2 ** 20;
const INDEX_FILE = "model.safetensors.index.json";

/** The float32 that puts a tensor's amax at the top of both levels of a two-level cast. */
function globalScaleOf({ format, scaling: { scaleFormat } }: Packed["cast"], amax: number): number {
  if (!scaleFormat || amax === 0) return 1;
  return Math.fround(Math.min((format.max * scaleFormat.max) / amax, FP32.max));
}

/** An engine has one scale over a fused matrix in a two-level cast, so its layers take the amax of them all. */
function amaxKeyOf({ name, fused = name, cast }: Packed): string {
  return cast.scaling.scaleFormat ? fused : name;
}

function outcomeOf({ source, cast }: Packed, tallies: Tally[]): Outcome {
  const { file, name, values } = source;
  const tally = emptyTally(1);
  for (const part of tallies) merge(tally, part);
  if (tally.nan > 0) {
    throw new InputError(
      `${quoted(name)} has NaN or Inf in ${counted(tally.nan, "value")}, for which no scale can be found.\nMend the model, or keep the tensor as stored with --exclude.`,
    );
  }
  const measured = { file, name, dtype: values.dtype.name, shape: values.shape, ...statsOf(tally, [cast]) };
  return [source, { cast, measured }];
}

class ShardWriter {
  private readonly sharingAmax: Map<string, Packed[]>;
  private readonly amaxes = new Map<string, Promise<number>>();

  constructor(
    entries: Written[],
    private readonly threads: Threads,
    private readonly onValues: (count: number) => void,
  ) {
    this.sharingAmax = groupBy(entries.filter(isPacked), amaxKeyOf);
  }

  /** Resolves when the threads are ready for more, and the amax may come later. */
  private async submitForAmax(entry: Packed): Promise<{ amax?: Promise<number> }> {
    const key = amaxKeyOf(entry);
    if (needsTensorAmax(entry.cast) && !this.amaxes.has(key)) {
      const own: (Float64Array | Promise<Float64Array>)[] = [];
      for (const { source } of this.sharingAmax.get(key) ?? [])
        own.push((await submitForAmax(source.values, this.threads)).amaxes);
      this.amaxes.set(key, awaitedLater(Promise.all(own).then((all) => Math.max(...all.map(([amax]) => amax)))));
    }
    return { amax: this.amaxes.get(key) };
  }

  /** Resolves when the threads are ready for more. `done` resolves when this entry is in the file. */
  private async writePacked(
    entry: Packed,
    file: OpenFile,
    at: number[],
    amax?: number,
  ): Promise<{ done: Promise<Outcome> }> {
    const { cast } = entry;
    const { values } = entry.source;
    const [codesAt, scalesAt, extraAt] = at;
    const spans = await spansWithAmaxes(values, [cast], this.threads, amax);
    const globalScale = globalScaleOf(cast, spans[0].tensorAmax);
    if (isIntegerFormat(cast.format)) writeAt(file, extraAt, bytesOf(BigInt64Array.from(values.shape, BigInt)));
    if (cast.scaling.scaleFormat) writeAt(file, extraAt, bytesOf(Float32Array.of(globalScale)));
    const scaleDtype = scaleDtypeOf(entry);
    const rowBytes = denseBytes(storedAs(entry)[0]) / values.shape[0];
    const results: (Tally | Promise<Tally>)[] = [];
    for (const span of spans.flatMap((whole) => cutSpan(whole, [cast], PIECE))) {
      const job = { span, cast, scaleDtype, globalScale, file, codesAt, rowBytes, scalesAt };
      results.push((await this.threads.submit(QUANTISE, job, [values], span.count)).result);
      this.onValues(span.count);
    }
    return { done: Promise.all(results).then((tallies) => outcomeOf(entry, tallies)) };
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

  async write(path: string, label: string, entries: Written[], metadata: Map<string, string>): Promise<Outcome[]> {
    const { header, places, size } = safetensorsLayout(entries.flatMap(storedAs), metadata);
    const file = { descriptor: fs.openSync(path, "wx"), label };
    const pending: Promise<Outcome>[] = [];
    const failures: unknown[] = [];
    try {
      fs.ftruncateSync(file.descriptor, size);
      writeAt(file, 0, header);
      for (const entry of entries) {
        if (failures.length > 0) throw failures[0];
        const at = storedAs(entry).map(({ name }) => places.get(name) ?? 0);
        if (!isPacked(entry)) {
          await this.writePlain(entry, file, at[0]);
          continue;
        }
        const { amax } = await this.submitForAmax(entry);
        const { done } = amax
          ? { done: amax.then(async (found) => (await this.writePacked(entry, file, at, found)).done) }
          : await this.writePacked(entry, file, at);
        done.catch((error) => failures.push(error));
        pending.push(done);
      }
      const outcomes = await Promise.all(pending);
      fs.fsyncSync(file.descriptor);
      return outcomes;
    } catch (error) {
      // No thread may write to a descriptor that has been closed, and perhaps given to another file.
      await Promise.allSettled(pending);
      await this.threads.close();
      throw error;
    } finally {
      fs.closeSync(file.descriptor);
    }
  }
}

/** Each file of the input becomes one shard, so that a layer's codes and scales stay together. */
function shardsOf(entries: Written[]): [name: string, entries: Written[]][] {
  const groups = [...groupBy(entries, ({ source }) => source.file).values()];
  if (groups.length === 1) return [["model.safetensors", entries]];
  const numbered = (number: number): string => String(number).padStart(5, "0");
  return groups.map((group, index) => [
    `model-${numbered(index + 1)}-of-${numbered(groups.length)}.safetensors`,
    group,
  ]);
}

/** `copied` are paths within the model's folder. The outcomes are in the model's order. */
export async function writeCheckpoint(
  { options: { output }, threads, onProgress }: Job,
  checkpoint: Contents & { copied: string[]; metadata: Map<string, string> },
): Promise<Outcome[]> {
  const { model, entries, copied } = checkpoint;
  const shards = shardsOf(entries);
  const shardOf = new Map<string, string>();
  for (const [shard, own] of shards) {
    for (const { name } of own.flatMap(storedAs)) {
      if (shardOf.has(name))
        throw new InputError(
          `the model already has a tensor named ${quoted(name)}, which packing its layer would make.\nRemove it, or --exclude that layer.`,
        );
      shardOf.set(name, shard);
    }
  }
  const index = { metadata: { total_size: bytesTaken(entries) }, weight_map: Object.fromEntries(shardOf) };
  const metadata = new Map([...checkpoint.metadata, ["format", "pt"]]);
  const total = valuesIn(entries.map(({ source }) => source));
  let done = 0;
  const onValues = (count: number): void => {
    done += count;
    onProgress?.(done, total);
  };

  const fill = async (folder: string, writer: ShardWriter): Promise<Outcome[]> => {
    const outcomes: Outcome[][] = [];
    for (const [name, own] of shards)
      outcomes.push(await writer.write(join(folder, name), printable(join(output, name)), own, metadata));
    const flushed = { flush: true };
    if (shards.length > 1) fs.writeFileSync(join(folder, INDEX_FILE), `${JSON.stringify(index, null, 2)}\n`, flushed);
    fs.writeFileSync(join(folder, CONFIG_FILES.model), configText(checkpoint), flushed);
    // By content, so that a link in the Hub's cache becomes a file, and one that may be changed.
    for (const name of copied) {
      fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
      const copy = fs.createWriteStream(join(folder, name), { flags: "wx", ...flushed });
      await pipeline(fs.createReadStream(join(model.folder, name)), copy);
    }
    return outcomes.flat();
  };
  return writeFolderWhole(output, (folder) =>
    withThreads(threads, (running) => fill(folder, new ShardWriter(entries, running, onValues))),
  );
}
