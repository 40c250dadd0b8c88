/** Kinds of file that we recognise but do not read, and what to do about each. */

import { startsWith } from "../bytes/source.js";
import { decodeText } from "../bytes/text.js";
import { quoted } from "../support/text.js";

export interface Foreign {
  kind: string;
  wayOut: string;
  /** Set when the file stands where real tensors should be, so that even a folder scan must stop. */
  broken?: boolean;
  /** Set when it is a binary file of tensors. In a folder it is then unread, and not just another file. */
  holdsTensors?: boolean;
}

type Sign = (head: Buffer, extension: string) => boolean;

const magic =
  (...starts: string[]): Sign =>
  (head) =>
    starts.some((start) => startsWith(head, start));
const named =
  (pattern: RegExp): Sign =>
  (_, extension) =>
    pattern.test(extension);
const text =
  (pattern: RegExp): Sign =>
  (head) =>
    pattern.test(decodeText(head));
const isTar: Sign = (head) => head.toString("latin1", 257, 262) === "ustar";

/** A checkpoint's index is a sorted table, whose first entry has no key and holds the bundle's header. */
const isBundleIndex: Sign = (head, extension) => extension === ".index" && head[0] === 0 && head[1] === 0;

/** Orbax writes through TensorStore, whose manifests and tree nodes have these signs. Its data files have none. */
const isOcdbt: Sign = magic("\x0c\xdb\x3a\x2a", "\x0c\xdb\x20\xde");

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$|^[-+]?(nan|inf)$/i;

/** The last word of a head may be cut. A number to a line is also JSON Lines, if the file is named so. */
const isNumericText: Sign = (head, extension) => {
  if (extension.includes("json")) return false;
  const lines = decodeText(head).replace(/^#.*/gm, "");
  const words = lines.trim().split(/[\s,;]+/);
  return words.length > 2 && words.slice(0, -1).every((word) => NUMBER.test(word));
};

const python = (...lines: string[]): string => ["Convert it in Python:", ...lines].join("\n  ");

export const ORBAX: Foreign = {
  kind: "part of an Orbax checkpoint",
  wayOut: python(
    "tree = orbax.checkpoint.StandardCheckpointer().restore(FOLDER)  # an absolute path",
    'open("tree.msgpack", "wb").write(flax.serialization.to_bytes(tree))',
  ),
  holdsTensors: true,
};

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
  {
    sign: magic("MATLAB 7.3"),
    kind: "a MATLAB 7.3 file",
    wayOut: python(
      "f = h5py.File(PATH)",
      'np.savez("arrays.npz", **{k: v[()].T for k, v in f.items() if isinstance(v, h5py.Dataset)})',
    ),
    holdsTensors: true,
  },
  {
    sign: magic("MATLAB "),
    kind: "a MATLAB file",
    wayOut: python('np.savez("arrays.npz", **{k: v for k, v in scipy.io.loadmat(PATH).items() if k[0] != "_"})'),
    holdsTensors: true,
  },
  {
    sign: (head) => head.toString("latin1", 4, 8) === "TFL3",
    kind: "a TensorFlow Lite model",
    wayOut: python(
      "m = tf.lite.Interpreter(PATH, experimental_preserve_all_tensors=True)",
      "m.allocate_tensors()",
      'made = {*(i for op in m._get_ops_details() for i in op["outputs"]), *(t["index"] for t in m.get_input_details())}',
      'np.savez("weights.npz", **{t["name"]: m.get_tensor(t["index"]) for t in m.get_tensor_details() if t["index"] not in made})',
    ),
    holdsTensors: true,
  },
  {
    sign: (head, extension) => /^\.data-\d+-of-\d+$/.test(extension) || isBundleIndex(head, extension),
    kind: "part of a TensorFlow checkpoint",
    wayOut: python(
      "r = tf.train.load_checkpoint(PREFIX)  # the path without .index or .data-*",
      'np.savez("weights.npz", **{k: r.get_tensor(k) for k, t in r.get_variable_to_dtype_map().items() if t.is_floating})',
    ),
    holdsTensors: true,
  },
  { ...ORBAX, sign: isOcdbt },
  {
    sign: (head) => head.toString("latin1", 4, 8) === "ORTM",
    kind: "a model in ONNX Runtime's own format",
    wayOut: "Scan the .onnx file that it was converted from.",
    holdsTensors: true,
  },
  {
    sign: magic("lmgg", "fmgg", "tjgg"),
    kind: "a GGML model, from before GGUF",
    wayOut: "Scan the model that it was converted from.",
    holdsTensors: true,
  },
  {
    sign: magic("PAR1"),
    kind: "a Parquet file",
    wayOut: python('np.savez("columns.npz", **pandas.read_parquet(PATH).select_dtypes("floating"))'),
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
    sign: named(/^\.csv$/),
    kind: "a CSV file",
    wayOut: python('np.save("values.npy", np.loadtxt(PATH, delimiter=","))  # skiprows=1 steps over a header'),
  },
  {
    sign: (head, extension) => extension === ".tsv" || isNumericText(head, extension),
    kind: "numbers as text",
    wayOut: python('np.save("values.npy", np.loadtxt(PATH))  # delimiter="," if commas part them'),
  },
];

export function foreignKind(head: Buffer, extension: string): Foreign | undefined {
  return KINDS.find(({ sign }) => sign(head, extension));
}

/** What a folder's list of skipped files calls it. */
export function reasonFor({ kind }: Foreign): string {
  return kind.replace(/^an? |,.*/g, "");
}

/** What to do about the first tensor file that was passed over for its kind. */
export function wayOutFor(skipped: readonly { name: string; reason: string }[]): string | undefined {
  for (const { name, reason } of skipped) {
    const foreign = KINDS.find((kind) => kind.holdsTensors && reasonFor(kind) === reason);
    if (foreign) return `${quoted(name)} is ${foreign.kind}. ${foreign.wayOut}`;
  }
  return undefined;
}
