/** Recordings of version 2, written line by line. */
import { folderWith } from "./files.js";

/** A result with `count` values at each magnitude, given as [magnitude, count]. */
export function resultOf(name, role, values, more = {}) {
  const octaves = values.map(([size]) => Math.ceil(Math.log2(size)) + 0);
  const lowest = Math.min(...octaves);
  const counts = Array(values.length && Math.max(...octaves) - lowest + 1).fill(0);
  for (const [index, [, count]] of values.entries()) counts[octaves[index] - lowest] += count;
  const nonzero = counts.reduce((sum, count) => sum + count, 0);
  const { zeros = 0, nan = 0, inf = 0 } = more;
  const sizes = values.map(([size]) => size);
  return {
    name,
    role,
    dtype: "bfloat16",
    shape: [64, 64],
    count: nonzero + zeros + nan + inf,
    zeros,
    nan,
    inf,
    masked: 0,
    minAbs: nonzero ? Math.min(...sizes) : null,
    maxAbs: Math.max(0, ...sizes),
    rms: Math.sqrt(values.reduce((sum, [size, count]) => sum + size * size * count, 0) / (nonzero + zeros || 1)),
    histogram: nonzero ? [lowest, ...counts] : [],
    ...more,
  };
}

export const activation = (name, size, more) => resultOf(name, "activations", [[size, 4096]], more);

export function stepLine(step, results, more) {
  return { kind: "step", step, lossScale: null, skipped: false, results, unread: [], ...more };
}

export const END = { kind: "end", steps: null, failure: null };

export function recordingText(lines, header) {
  const usual = { format: "precision-scan-recording", version: 2, run: "a", started: 1, rank: 0, worldSize: 1 };
  return [{ ...usual, torch: "2.13.0", ...header }, ...lines].map((line) => `${JSON.stringify(line)}\n`).join("");
}

/** A folder with a whole file for each rank's lines. */
export function runWith(...ranks) {
  const files = ranks.map((lines, rank) => [
    `rank-${rank}.recording.jsonl`,
    recordingText([...lines, END], { rank, worldSize: ranks.length }),
  ]);
  return folderWith(Object.fromEntries(files));
}
