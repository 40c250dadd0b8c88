/** Kinds of file that we recognise but do not read, and what to do about each. */

import { startsWith } from "../bytes/source.js";
import { decodeText } from "../bytes/text.js";

export interface Foreign {
  kind: string;
  wayOut: string;
  /** Set when the file stands where real tensors should be, so that even a folder scan must stop. */
  broken?: boolean;
}

type Sign = (head: Buffer, extension: string) => boolean;

const magic =
  (...starts: string[]): Sign =>
  (head) =>
    starts.some((start) => startsWith(head, start));
const named =
  (...extensions: string[]): Sign =>
  (_, extension) =>
    extensions.includes(extension);
const text =
  (pattern: RegExp): Sign =>
  (head) =>
    pattern.test(decodeText(head));
const isTar: Sign = (head) => head.toString("latin1", 257, 262) === "ustar";
const convert = (load: string): string => `Load it with ${load}, and save the arrays with np.savez.`;

const KINDS: (Foreign & { sign: Sign })[] = [
  {
    sign: text(/^version https:\/\/git-lfs/),
    kind: "a Git LFS pointer, not the file itself",
    wayOut: 'Run "git lfs pull" to fetch the data.',
    broken: true,
  },
  {
    sign: text(/^\s*<(!doctype html|html|head|body|\?xml|error)/i),
    kind: "an HTML or XML page, probably an error page that a download saved",
    wayOut: "Download it again, from the link to the raw file, and signed in if the model is gated.",
  },
  {
    sign: text(/^\s*\{\s*("\$schema":[^,]*,\s*)?"schemaVersion":\s*\d+,\s*"tool":\s*\{\s*"name":\s*"precision-scan"/),
    kind: "a saved precision-scan report",
    wayOut: 'Open it with "precision-scan report".',
  },
  { sign: magic("\x89HDF\r\n"), kind: "an HDF5 file", wayOut: convert("h5py or Keras") },
  {
    sign: magic("GGUF"),
    kind: "a GGUF file",
    wayOut: "Scan the safetensors or PyTorch model that it was converted from.",
  },
  { sign: magic("MATLAB "), kind: "a MATLAB file", wayOut: convert("scipy.io.loadmat") },
  { sign: magic("PAR1"), kind: "a Parquet file", wayOut: convert("pyarrow") },
  {
    sign: (head) => head.toString("latin1", 4, 8) === "TFL3",
    kind: "a TensorFlow Lite model",
    wayOut: convert("TensorFlow"),
  },
  {
    sign: isTar,
    kind: "a tar archive",
    wayOut: "Unpack it and scan the folder. If it is a very old PyTorch checkpoint, load it and save it again.",
  },
  {
    sign: magic("\x28\xb5\x2f\xfd", "\xfd7zXZ", "BZh9", "7z\xbc\xaf", "\x04\x22\x4d\x18"),
    kind: "compressed with something other than gzip",
    wayOut: 'Decompress it, or pipe it in: "zstdcat FILE | precision-scan -".',
  },
  {
    sign: (head, extension) =>
      extension === ".onnx" ||
      (head[0] === 0x08 && head[2] === 0x12 && /^(pytorch|onnx|tf2onnx)/.test(head.toString("latin1", 4, 12))),
    kind: "an ONNX model",
    wayOut: convert("onnx.load and onnx.numpy_helper.to_array"),
  },
  { sign: named(".msgpack"), kind: "a Flax checkpoint", wayOut: convert("flax.serialization") },
  { sign: named(".csv", ".tsv"), kind: "a CSV file", wayOut: convert("np.loadtxt") },
];

export function foreignKind(head: Buffer, extension: string): Foreign | undefined {
  return KINDS.find(({ sign }) => sign(head, extension));
}
