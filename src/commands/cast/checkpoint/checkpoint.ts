/** Writes a model as a compressed-tensors checkpoint: its shards, their index, its config and its other files. */

import { createReadStream, createWriteStream, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { withThreads } from "../../../measure/threads/threads.js";
import { CONFIG_FILES } from "../../../model/files.js";
import { writeFolderWhole } from "../../../output/atomic.js";
import { type Written, writtenAs } from "../../../output/checkpoint/written.js";
import { groupBy, sumOf } from "../../../support/collections.js";
import { InputError } from "../../../support/errors.js";
import { printable, quoted } from "../../../support/text.js";
import { denseBytes } from "../../../tensor/dense.js";
import { countOf } from "../../../tensor/values.js";
import type { Choices } from "../conversion.js";
import { type Contents, configText } from "./config.js";
import { ShardWriter } from "./shard.js";

interface CheckpointJob extends Contents {
  /** Paths within the model's folder. */
  copied: string[];
  metadata: Map<string, string>;
  threads: number | undefined;
  onProgress?(done: number, total: number): void;
}

const INDEX_FILE = "model.safetensors.index.json";

/** Each file of the input becomes one shard, so that a layer's codes and scales stay together. */
function shardsOf(entries: Written[]): Map<string, Written[]> {
  const groups = [...groupBy(entries, ({ source }) => source.file).values()];
  const numbered = (number: number): string => String(number).padStart(5, "0");
  const nameOf = (index: number): string =>
    groups.length === 1
      ? "model.safetensors"
      : `model-${numbered(index + 1)}-of-${numbered(groups.length)}.safetensors`;
  return new Map(groups.map((group, index) => [nameOf(index), group]));
}

function weightMapOf(shards: Map<string, Written[]>): Map<string, string> {
  const map = new Map<string, string>();
  for (const [shard, entries] of shards) {
    for (const { name } of entries.flatMap(writtenAs)) {
      if (map.has(name))
        throw new InputError(
          `the model already has a tensor named ${quoted(name)}, which packing its layer would make.\nRemove it, or --exclude that layer.`,
        );
      map.set(name, shard);
    }
  }
  return map;
}

/** Gives what the packed casts did. */
export async function writeCheckpoint(output: string, job: CheckpointJob): Promise<Choices> {
  const { model, entries, copied, onProgress } = job;
  const shards = shardsOf(entries);
  const index = {
    metadata: { total_size: sumOf(entries.flatMap(writtenAs), denseBytes) },
    weight_map: Object.fromEntries(weightMapOf(shards)),
  };
  const metadata = new Map([...job.metadata, ["format", "pt"]]);
  const total = sumOf(entries, ({ source }) => countOf(source.values));
  let done = 0;
  const onValues = (count: number): void => {
    done += count;
    onProgress?.(done, total);
  };
  return writeFolderWhole(output, (folder) =>
    withThreads(job.threads, async (threads) => {
      const writer = new ShardWriter(entries, threads, onValues);
      for (const [name, tensors] of shards)
        await writer.write(join(folder, name), printable(join(output, name)), tensors, metadata);
      const flushed = { flush: true };
      if (shards.size > 1) writeFileSync(join(folder, INDEX_FILE), `${JSON.stringify(index, null, 2)}\n`, flushed);
      writeFileSync(join(folder, CONFIG_FILES.model), configText(job), flushed);
      for (const name of copied) await copy(join(model.path, name), join(folder, name));
      return writer.choices;
    }),
  );
}

/** By content, so that a link in the Hub's cache becomes a file, and one that may be changed. */
async function copy(from: string, to: string): Promise<void> {
  mkdirSync(dirname(to), { recursive: true });
  await pipeline(createReadStream(from), createWriteStream(to, { flags: "wx", flush: true }));
}
