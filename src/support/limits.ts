/** What we refuse to read. Real files are far below each limit; past it, a small file could exhaust memory. */
import { InputError } from "./errors.js";
import { grouped } from "./text.js";

export interface Limit {
  most: number;
  of: string;
  /** The default says that the file is probably damaged. */
  hint?: string;
}

export const LIMITS = {
  /** Containers are walked by recursion. */
  nesting: { most: 128, of: "levels of nesting" },
  /** NumPy's own limit. */
  axes: { most: 64, of: "axes" },
  /** Each costs about 3 KB in a report. The largest public models have 140,000. */
  tensors: {
    most: 400_000,
    of: "tensors",
    hint: 'Scan it in parts, and merge their reports with "precision-scan report".',
  },
  /** Each is a tensor of the report. */
  recordedResults: { most: 400_000, of: "recorded results", hint: "Select fewer, with --include or --exclude." },
  /** A step of 4,000 results takes about a million. */
  recordingLine: { most: 2 ** 28, of: "bytes in a line", hint: "Is it really a recording?" },
  /** A long key is repeated in the name of everything below it. */
  names: { most: 100_000_000, of: "characters in tensor names" },
  /** GGUF's own limit for a key, and far more than ONNX or Flax needs. */
  name: { most: 2 ** 16, of: "bytes in a name" },
  /** Each is a name in memory. A large language model has 30,000. */
  graphEdges: { most: 4_000_000, of: "inputs and outputs of nodes" },
  /** A compressed chunk is inflated whole. h5py picks at most 1 MiB. */
  hdf5Chunk: { most: 2 ** 27, of: "bytes in a compressed chunk", hint: "Give it smaller chunks with h5repack." },
  /** Only a structured dtype makes a header longer than 128 bytes. */
  npyHeader: { most: 2 ** 20, of: "bytes in an NPY header" },
  /** The format's own limit. */
  safetensorsHeader: { most: 100_000_000, of: "bytes in a safetensors header" },
  /** The index of the largest public model has 14 MB. */
  modelJson: { most: 100_000_000, of: "bytes in a model's config or index" },
  /** A tensor takes about 30 operations, and up to 10 objects. */
  pickleOperations: { most: 50_000_000, of: "pickle operations" },
  pickleObjects: { most: 8_000_000, of: "objects in a pickle" },
  /** One for each rank. Every read of a tensor asks each of its chunks. */
  shardChunks: { most: 131_072, of: "chunks of one tensor" },
  /** Real ones are cut along three at most. Checking that chunks tile a tensor doubles in cost with each. */
  shardedAxes: { most: 6, of: "axes along which a tensor is sharded" },
  /** These must be sorted in memory. */
  unorderedKeys: { most: 4_000_000, of: "index keys out of order" },
  /** A tensor takes about 300. */
  plan: { most: 2 ** 28, of: "bytes in a plan", hint: "Is it really a plan?" },
} satisfies Record<string, Limit>;

const DAMAGED = "If the file is not damaged, save its tensors as safetensors or NPZ.";

export function overLimit(label: string, { most, of, hint = DAMAGED }: Limit, found?: number): InputError {
  const amount = found === undefined ? "" : `: it has ${grouped(found)}`;
  return new InputError(`${label} is over the limit of ${grouped(most)} ${of}${amount}.\n${hint}`);
}

export function checkLimit(label: string, limit: Limit, found: number): void {
  if (found > limit.most) throw overLimit(label, limit, found);
}
