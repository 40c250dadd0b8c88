/** From the summaries in recordings to tensors: without a GradScaler's scale, and with the ranks pooled. */

import { posix } from "node:path";
import type { FileEntry } from "../../inputs/inputs.js";
import { statsOf } from "../../measure/stats.js";
import { addToOctave, emptyTally, merge, type Tally, widenRange } from "../../measure/tally.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { addSquares } from "../../numerics/square-sum.js";
import type { Recorded } from "../../read/recording/format.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import { isGradient } from "../roles.js";
import type { Report, Tensor } from "../schema.js";

type Entry = Recorded & { file: string };

/** The scale is a power of two unless the user has chosen otherwise, and then the histogram moves by the nearest. */
function tallyOf(entry: Recorded): Tally {
  const { lossScale } = entry;
  const [lowest, ...counts] = entry.histogram;
  const scale = isGradient(entry) && lossScale && lossScale > 0 ? lossScale : 1;
  const tally = { ...emptyTally(0), count: entry.count - entry.masked, nan: entry.nan, inf: entry.inf };
  tally.nonzero = tally.count - entry.nan - entry.inf - entry.zeros;
  if (tally.nonzero === 0) return tally;
  widenRange(tally, (entry.minAbs ?? entry.maxAbs) / scale, entry.maxAbs / scale);
  addSquares(tally.energy, entry.rms / scale, tally.nonzero + entry.zeros);
  const shift = ceilLog2(tally.maxAbs) - ceilLog2(entry.maxAbs);
  counts.forEach((count, index) => {
    if (count > 0) addToOctave(tally, lowest + index + shift, count);
  });
  return tally;
}

function pooled(ranks: Entry[]): Tensor {
  const [{ file, name, dtype, shape, role, step, site, products }] = ranks;
  const tally = emptyTally(0);
  for (const entry of ranks) merge(tally, tallyOf(entry));
  const masked = sumOf(ranks, (entry) => entry.masked);
  const tensor: Tensor = { file, name, dtype, shape, role, step, estimated: true, ...statsOf(tally, []) };
  if (isSixteenBit(products) && (dtype === "float32" || dtype === "float64")) tensor.keptWide = true;
  if (isGradient(tensor) && ranks.some(({ skipped }) => skipped)) tensor.stepSkipped = true;
  if (!tensor.keptWide && ranks.every(({ saturates }) => saturates)) tensor.saturates = true;
  if (masked > 0) tensor.masked = masked;
  if (site) tensor.site = site;
  return tensor;
}

/** In the order of execution, and as yet without the figures of any cast. One folder's files are one run's ranks. */
export function recordedTensors(members: readonly FileEntry[]): Required<Pick<Report, "tensors" | "recordings">> {
  const entries = members.flatMap(({ file, recorded = [] }) => recorded.map((entry): Entry => ({ ...entry, file })));
  const runs = groupBy(entries, ({ file }) => posix.join(file, "..", posix.basename(file).replace(/rank-\d+/, "")));
  const tensors = [...runs.values()].flatMap((run) => {
    run.sort((left, right) => left.step - right.step || left.order - right.order);
    return [...groupBy(run, ({ step, name }) => `${step}\0${name}`).values()].map(pooled);
  });
  const recordings = [...groupBy(entries, ({ file }) => file)].map(([file, [{ products }]]) => ({ file, products }));
  return { tensors, recordings };
}
