/**
 * Writes a checkpoint: its shards, their index, its config and its other files. Every tensor's place in its shard is
 * known first, so the threads fill it in side by side.
 */

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { bytesOf } from "../../../bytes/source.js";
import { type HeldTensor, operandOf } from "../../../inputs/open-tensors.js";
import { submitForAmax, submitSpans } from "../../../measure/amax-passes.js";
import { cutSpan, type Span } from "../../../measure/spans.js";
import { statsOf } from "../../../measure/stats.js";
import { emptyTally, merge, type Tally } from "../../../measure/tally.js";
import { type Submitted, submitEach, type Threads, withThreads } from "../../../measure/threads/threads.js";
import { CONFIG_FILES, indexName, WEIGHT_FILES } from "../../../model/files.js";
import { FP32, isIntegerFormat } from "../../../numerics/formats.js";
import { writeFolderWhole } from "../../../output/atomic.js";
import {
  bytesTaken,
  isPacked,
  type Packed,
  plainlyStored,
  scaleDtypeOf,
  storedAs,
  type Written,
} from "../../../output/checkpoint/packing.js";
import { type Shard, shardsOf, valuesIn } from "../../../output/checkpoint/storage.js";
import { groupBy, oncePer } from "../../../support/collections.js";
import { InputError } from "../../../support/errors.js";
import { counted, printable, quoted } from "../../../support/text.js";
import { denseBytes } from "../../../tensor/dense.js";
import type { Choice, Job } from "../conversion.js";
import { chunksOf } from "../encode.js";
import { type Contents, configText } from "./config.js";
import { type OpenFile, QUANTISE, writeAt } from "./quantise.js";

/** What a packed cast did, as it was measured while it was written. */
type Outcome = [HeldTensor, Choice];

/** Values in a task. Each thread holds their codes, and sixteen threads must fit in memory. */
const PIECE = 2 ** 20;
const INDEX_FILE = indexName(WEIGHT_FILES.safetensors);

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
  const tally = emptyTally(1);
  for (const part of tallies) merge(tally, part);
  if (tally.nan > 0) {
    throw new InputError(
      `${quoted(source.name)} has NaN or Inf in ${counted(tally.nan, "value")}, for which no scale can be found.\nMend the model, or keep the tensor as stored with --exclude.`,
    );
  }
  return [source, { cast, measured: { ...operandOf(source), ...statsOf(tally, [cast]) } }];
}

class ShardWriter {
  private readonly sharingAmax: Map<string, Packed[]>;
  private readonly amaxOf = oncePer((sharing: Packed[]) => {
    const tensors = sharing.map(({ source }) => source.values);
    return submitForAmax(tensors, this.threads);
  });
  private readonly total: number;
  private done = 0;

  constructor(
    entries: Written[],
    private readonly threads: Threads,
    private readonly job: Job,
  ) {
    this.sharingAmax = groupBy(entries.filter(isPacked), amaxKeyOf);
    this.total = valuesIn(entries.map(({ source }) => source));
  }

  private advance(count: number): void {
    this.done += count;
    this.job.onProgress?.(this.done, this.total);
  }

  private submitSpan(entry: Packed, file: OpenFile, at: number[], whole: Span): Promise<Submitted<Tally[]>> {
    const { cast } = entry;
    const { values } = whole;
    const [codesAt, scalesAt, extraAt] = at;
    const globalScale = globalScaleOf(cast, whole.tensorAmax);
    if (isIntegerFormat(cast.format)) writeAt(file, extraAt, bytesOf(BigInt64Array.from(values.shape, BigInt)));
    if (cast.scaling.scaleFormat) writeAt(file, extraAt, bytesOf(Float32Array.of(globalScale)));
    const rowBytes = denseBytes(storedAs(entry)[0]) / values.shape[0];
    const quantising = { cast, scaleDtype: scaleDtypeOf(entry), globalScale, file, codesAt, rowBytes, scalesAt };
    return submitEach(cutSpan(whole, [cast], PIECE), (span) => {
      this.advance(span.count);
      return this.threads.submit(QUANTISE, { ...quantising, span }, [values], span.count);
    });
  }

  /** The result comes when the entry is in the file. A plain one has no outcome. */
  private async submit(entry: Written, file: OpenFile, at: number[]): Promise<Submitted<Outcome[]>> {
    const { threads } = this;
    threads.check();
    if (!isPacked(entry)) {
      await this.writePlain(entry, file, at[0]);
      return { result: [] };
    }
    const { result } = await submitSpans(
      entry.source.values,
      [entry.cast],
      threads,
      (span) => this.submitSpan(entry, file, at, span),
      () => this.amaxOf(this.sharingAmax.get(amaxKeyOf(entry)) ?? [entry]),
    );
    return { result: threads.follow(result.then((tallies) => [outcomeOf(entry, tallies.flat())])) };
  }

  private async writePlain(entry: Written, file: OpenFile, start: number): Promise<void> {
    const { bytes } = plainlyStored(entry).dtype;
    let position = start;
    for await (const chunk of chunksOf(entry, this.threads)) {
      writeAt(file, position, chunk);
      position += chunk.length;
      this.advance(chunk.length / bytes);
      if (this.threads.owesTurn()) await this.threads.giveTurn();
    }
  }

  async write(folder: string, { name, entries, header, places, size }: Shard): Promise<Outcome[]> {
    const label = printable(join(this.job.options.output, name));
    const file = { descriptor: fs.openSync(join(folder, name), "wx"), label };
    const placesOf = (entry: Written): number[] => storedAs(entry).map((part) => places.get(part.name) ?? 0);
    try {
      fs.ftruncateSync(file.descriptor, size);
      writeAt(file, 0, header);
      const { result } = await submitEach(entries, (entry) => this.submit(entry, file, placesOf(entry)));
      const outcomes = await result;
      fs.fsyncSync(file.descriptor);
      return outcomes.flat();
    } catch (error) {
      // No thread may write to a descriptor that has been closed, and perhaps given to another file.
      await this.threads.close();
      throw error;
    } finally {
      fs.closeSync(file.descriptor);
    }
  }
}

/** Each tensor's shard. */
function weightMapOf(shards: Shard[]): Record<string, string> {
  const shardOf = new Map<string, string>();
  for (const shard of shards) {
    for (const { name } of shard.entries.flatMap(storedAs)) {
      if (shardOf.has(name))
        throw new InputError(
          `the model already has a tensor named ${quoted(name)}, which packing its layer would make.\nRemove it, or --exclude that layer.`,
        );
      shardOf.set(name, shard.name);
    }
  }
  return Object.fromEntries(shardOf);
}

/** `copied` are paths within the model's folder. The outcomes are in the model's order. */
export function writeCheckpoint(
  job: Job,
  checkpoint: Contents & { copied: string[]; metadata: Map<string, string> },
): Promise<Outcome[]> {
  const { model, entries, copied, metadata } = checkpoint;
  const shards = shardsOf(entries, metadata);
  const index = { metadata: { total_size: bytesTaken(entries) }, weight_map: weightMapOf(shards) };
  const fill = async (folder: string, threads: Threads): Promise<Outcome[]> => {
    const writer = new ShardWriter(entries, threads, job);
    const outcomes: Outcome[][] = [];
    for (const shard of shards) outcomes.push(await writer.write(folder, shard));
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
  return writeFolderWhole(job.options.output, (folder) => withThreads(job.threads, (threads) => fill(folder, threads)));
}
