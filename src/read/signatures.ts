/** Every kind of file that we know: how it is told, and which reader takes it or what the user can do instead. */

import { startsWith } from "../bytes/source.js";
import { decodeText } from "../bytes/text.js";
import { SHARD_EXTENSION } from "./distributed/file-names.js";
import { HDF5, isNpy, isPickle, isSafetensors, isZip } from "./magic.js";
import * as npy from "./numpy/npy.js";
import type { Reader } from "./reader.js";
import * as safetensors from "./safetensors.js";

/** `head` is the start of the file. */
type Sign = (head: Buffer, extension: string) => boolean;

export interface Readable {
  id: string;
  /** What the user calls such a file. */
  kind: string;
  /** A file with one of these is meant to be of this kind, whatever it holds. */
  extensions?: string[];
  /** Whether a file with one of the extensions is read though it lacks the sign. The reader then tells what is wrong. */
  resembles?: Sign;
  /** Whether a raw dump could start like this by chance. */
  guessed?: Sign;
  isText?: boolean;
  /** A large reader's code is loaded only when a file needs it. */
  load(): Reader | Promise<Reader>;
}

export interface Foreign {
  kind: string;
  hint: string;
  /** Set when the file stands where real tensors should be, so that even a folder scan must stop. */
  broken?: boolean;
  /** Set when it is a binary file of tensors. In a folder it is then unread, and not just another file. */
  holdsTensors?: boolean;
}

const magic =
  (...starts: string[]): Sign =>
  (head) =>
    starts.some((start) => startsWith(head, start));
const text =
  (pattern: RegExp): Sign =>
  (head) =>
    pattern.test(decodeText(head));
const binary =
  (pattern: RegExp): Sign =>
  (head) =>
    pattern.test(head.toString("latin1"));

/**
 * There is no magic. A model starts with its IR version; then perhaps its producer's name and version, its domain,
 * its own version and its description; and then its graph, with the graph's length and first field.
 */
const ONNX_START =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the tags of a binary format
  /^\x08[\x01-\x1f](\x12[\0-\x7f][ -~]*)?(\x1a[\0-\x7f][ -~]*)?(\x22[\0-\x7f][ -~]*)?(\x28[\0-\x7f])?(\x32\0)?\x3a[\x80-\xff]{0,5}[\x01-\x7f][\x0a\x12\x2a]/;

/** Nor has Flax any. A checkpoint is a map with a name for its first key, or one array. */
const FLAX_START = /^([\x81-\x8f]|\xde..)([\xa1-\xbf]|\xd9.)[ -~]|^[\xc7-\xc9\xd8]/s;
/** An array is an extension that holds its shape, and then its type's name. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the tags of a binary format
const FLAX_ARRAY = /[\x01\x03]\x93[\x90-\x9f].{0,40}?[\xa4-\xb2](b?float|u?int|complex|bool)/s;

const LEGACY_TORCH_MAGIC = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/** A checkpoint's index is a sorted table, whose first entry has no key and holds the bundle's header. */
const isBundleIndex: Sign = (head, extension) => extension === ".index" && head[0] === 0 && head[1] === 0;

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
  hint: python(
    "tree = orbax.checkpoint.StandardCheckpointer().restore(FOLDER)  # an absolute path",
    'open("tree.msgpack", "wb").write(flax.serialization.to_bytes(tree))',
  ),
  holdsTensors: true,
};

/** In the order in which they are tried: the surest signs first. */
export const SIGNATURES: readonly ((Readable | Foreign) & { sign: Sign })[] = [
  {
    id: "stray-shard",
    kind: "a shard of a distributed checkpoint",
    sign: (_, extension) => extension === SHARD_EXTENSION,
    load: async () => ({ read: (await import("./distributed/shards.js")).strayShard }),
  },
  { id: "npy", kind: "an NPY file", extensions: [".npy"], sign: isNpy, load: () => npy },
  {
    id: "zip",
    kind: "a zip archive, as NPZ and Keras files are",
    extensions: [".npz", ".keras"],
    sign: isZip,
    load: () => import("./appended/records.js"),
  },
  {
    id: "gguf",
    kind: "a GGUF file",
    extensions: [".gguf"],
    sign: magic("GGUF"),
    load: () => import("./gguf/entries.js"),
  },
  {
    id: "hdf5",
    kind: "an HDF5 file",
    extensions: [".h5", ".hdf5"],
    sign: magic(HDF5.magic),
    resembles: (head) => head.length >= HDF5.smallestUserBlock,
    load: () => import("./hdf5/entries.js"),
  },
  {
    id: "safetensors",
    kind: "a safetensors file",
    extensions: [".safetensors"],
    sign: isSafetensors,
    resembles: binary(/^.{8}\{"/s),
    load: () => safetensors,
  },
  {
    id: "onnx",
    kind: "an ONNX model",
    extensions: [".onnx"],
    sign: (head) => ONNX_START.test(head.toString("latin1", 0, 160)),
    resembles: (head) => head[0] === 0x08,
    guessed: (head) => head[2] !== 0x12,
    load: () => import("./onnx/entries.js"),
  },
  {
    id: "flax",
    kind: "a Flax checkpoint",
    extensions: [".msgpack"],
    sign: (head) => [FLAX_START, FLAX_ARRAY].every((sign) => sign.test(head.toString("latin1"))),
    resembles: (head) => head[0] >= 0x80,
    load: () => import("./flax/entries.js"),
  },
  {
    id: "distributed",
    kind: "a distributed checkpoint's metadata",
    sign: (head) =>
      isPickle(head) && /torch\.distributed\.[\w.]*checkpoint\.metadata/.test(head.toString("latin1", 0, 72)),
    load: () => import("./distributed/entries.js"),
  },
  {
    id: "pickle",
    kind: "a PyTorch checkpoint",
    extensions: [".pt", ".pth"],
    sign: isPickle,
    guessed: (head) => !head.toString("latin1", 0, 32).includes(LEGACY_TORCH_MAGIC),
    load: () => import("./appended/records.js"),
  },
  {
    id: "recording",
    kind: "a precision-scan recording",
    // Anywhere in the head: one that another tool has rewritten must not be scanned as JSON's numbers, and pass.
    sign: text(/"format"\s*:\s*"precision-scan-recording"/),
    isText: true,
    load: () => import("./recording/file.js"),
  },
  {
    sign: text(/^version https:\/\/git-lfs/),
    kind: "a Git LFS pointer, not the file itself",
    hint: 'Run "git lfs pull" to fetch the data.',
    broken: true,
  },
  {
    sign: text(/^\s*<(!doctype html|html|head|body|\?xml|error)/i),
    kind: "an HTML or XML page, probably an error page that a download saved",
    hint: "Download it again, from the link to the raw file, and signed in if the model is gated.",
  },
  {
    sign: text(/^\s*\{\s*("\$schema":[^,]*,\s*)?"schemaVersion":\s*\d+,\s*"tool":\s*\{\s*"name":\s*"precision-scan"/),
    kind: "a saved precision-scan report",
    hint: 'Open it with "precision-scan report".',
  },
  {
    sign: magic("MATLAB 7.3"),
    kind: "a MATLAB 7.3 file",
    hint: python(
      "f = h5py.File(PATH)",
      'np.savez("arrays.npz", **{k: v[()].T for k, v in f.items() if isinstance(v, h5py.Dataset)})',
    ),
    holdsTensors: true,
  },
  {
    sign: magic("MATLAB "),
    kind: "a MATLAB file",
    hint: python('np.savez("arrays.npz", **{k: v for k, v in scipy.io.loadmat(PATH).items() if k[0] != "_"})'),
    holdsTensors: true,
  },
  {
    sign: binary(/^.{4}TFL3/s),
    kind: "a TensorFlow Lite model",
    hint: python(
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
    hint: python(
      "r = tf.train.load_checkpoint(PREFIX)  # the path without .index or .data-*",
      'np.savez("weights.npz", **{k: r.get_tensor(k) for k, t in r.get_variable_to_dtype_map().items() if t.is_floating})',
    ),
    holdsTensors: true,
  },
  // Orbax writes through TensorStore, whose manifests and tree nodes have these signs. Its data files have none.
  { ...ORBAX, sign: magic("\x0c\xdb\x3a\x2a", "\x0c\xdb\x20\xde") },
  {
    sign: binary(/^.{4}ORTM/s),
    kind: "a model in ONNX Runtime's own format",
    hint: "Scan the .onnx file that it was converted from.",
    holdsTensors: true,
  },
  {
    sign: magic("lmgg", "fmgg", "tjgg"),
    kind: "a GGML model, from before GGUF",
    hint: "Scan the model that it was converted from.",
    holdsTensors: true,
  },
  {
    sign: magic("PAR1"),
    kind: "a Parquet file",
    hint: python('np.savez("columns.npz", **pandas.read_parquet(PATH).select_dtypes("floating"))'),
  },
  {
    sign: binary(/^.{257}ustar/s),
    kind: "a tar archive",
    hint: "Unpack it and scan the folder. If it is a very old PyTorch checkpoint, load it and save it again.",
  },
  {
    sign: magic("\x28\xb5\x2f\xfd", "\xfd7zXZ", "BZh9", "7z\xbc\xaf", "\x04\x22\x4d\x18"),
    kind: "compressed with something other than gzip",
    hint: 'Decompress it, or pipe it in: "zstdcat FILE | precision-scan -".',
  },
  {
    sign: (_, extension) => extension === ".csv",
    kind: "a CSV file",
    hint: python('np.save("values.npy", np.loadtxt(PATH, delimiter=","))  # skiprows=1 steps over a header'),
  },
  {
    sign: (head, extension) => extension === ".tsv" || isNumericText(head, extension),
    kind: "numbers as text",
    hint: python('np.save("values.npy", np.loadtxt(PATH))  # delimiter="," if commas part them'),
  },
  {
    id: "json",
    kind: "JSON",
    extensions: [".json", ".jsonl", ".ndjson", ".jsonc"],
    sign: text(/^\s*([[{]|\/[/*])/),
    resembles: () => true,
    guessed: (head) => !/^[\s -~]*$/.test(decodeText(head).slice(0, 64)),
    isText: true,
    load: () => import("./json/entries.js"),
  },
];

/** Extensions that promise tensors, for content that we cannot tell: other frameworks' files, and ours compressed. */
export const TENSOR_EXTENSIONS =
  /\.(ckpt|pkl|pickle|joblib|nemo|pdi?params|params|caffemodel|mlmodel|weights|pb|tflite|engine|ot|pt[el]|t7|onnx[._]data|(np[yz]|pth?|ckpt|safetensors|bin|pkl)\.(zst|xz|bz2|lz4|7z|tar))(\.gz)?$/i;
