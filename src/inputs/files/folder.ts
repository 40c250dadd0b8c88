/** Which of a folder's files are scanned, and why the others are not. */

import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { withFile } from "../../bytes/files.js";
import { peekInflated } from "../../bytes/gzip.js";
import { readUpTo, type Source } from "../../bytes/source.js";
import { distributedReader, strayShardReader } from "../../read/distributed/reader.js";
import { ORBAX, reasonFor } from "../../read/foreign.js";
import { extensionOf, HEAD_BYTES, type Identity, identify, isGzip, readerFor } from "../../read/identify.js";
import { jsonReader } from "../../read/json/reader.js";
import { npyReader } from "../../read/numpy/npy.js";
import { isText } from "../../read/other-data.js";
import { pickleReader } from "../../read/pickle/readers.js";
import { RAW_EXTENSIONS } from "../../read/raw.js";
import type { RawLayout } from "../../read/reader.js";
import { zipReader } from "../../read/readers.js";
import { safetensorsReader } from "../../read/safetensors/reader.js";
import { type Skip, skip, unread } from "../../read/skips.js";
import { CONFIG_NAME } from "../../support/package.js";
import { byCodePoint } from "../../support/text.js";
import { checkShards, metadataOf, shardsOf } from "./shard-index.js";
import { type Entry, walkFolder } from "./walk.js";

export interface Found {
  path: string;
  /** Why it is passed over. */
  skip?: Skip;
  /** For an unread file, what the filters call it: its path from the folder that was given. */
  name?: string;
  /** The shard index that named it. */
  index?: string;
}

interface Sorted extends Found {
  json?: boolean;
  /** Beside a file of these kinds, JSON is a model's settings or a run's log. */
  hidesJson?: boolean;
  shards?: string[];
}

const HIDE_JSON: unknown[] = [
  npyReader,
  zipReader,
  safetensorsReader,
  pickleReader,
  distributedReader,
  strayShardReader,
];

/** What the Hub keeps beside `model*.safetensors` for other frameworks, by the path from that file's folder. */
const HUB_COPY =
  /^(pytorch_model[^/]*\.bin|tf_model(-\d+-of-\d+)?\.h5|flax_model(-\d+-of-\d+)?\.msgpack|rust_model\.ot|[^/]*\.(tflite|onnx))$|^(onnx|openvino|coreml|original)\//;

/** Names that promise tensors, for content that we cannot tell: other frameworks' files, and ours compressed. */
const TENSOR_NAME =
  /\.(ckpt|pkl|pickle|joblib|nemo|pdi?params|params|caffemodel|mlmodel|weights|pb|tflite|engine|ot|pt[el]|t7|onnx[._]data|(np[yz]|pth?|ckpt|safetensors|bin|pkl)\.(zst|xz|bz2|lz4|7z|tar))(\.gz)?$/i;

function isBinaryTensorName(path: string): boolean {
  const reader = readerFor(extensionOf(path));
  return reader !== undefined && reader !== jsonReader;
}

function headOf(path: string): Buffer {
  const head = withFile(path, (source) => readUpTo(source, 0, HEAD_BYTES)) ?? Buffer.alloc(0);
  if (!isGzip(head)) return head;

  return withFile(path, (source: Source) => peekInflated(source, "gzip")) ?? head;
}

function otherFile(path: string, reason: string): Sorted {
  return { path, skip: skip("other-file", reason) };
}

function sortUnreadable(path: string, head: Buffer, identity: Exclude<Identity, { kind: "readable" }>): Sorted {
  const foreign = identity.kind === "foreign" ? identity.foreign : undefined;
  const isRaw = RAW_EXTENSIONS.includes(extensionOf(path));
  const promisesTensors = isRaw || TENSOR_NAME.test(path);
  // Opening it says what is wrong with it.
  if (foreign?.broken && promisesTensors) return { path };
  if (isBinaryTensorName(path) && !foreign?.holdsTensors) return { path };
  const kind = foreign && reasonFor(foreign);
  // A MATLAB file starts with a line of text.
  if (!foreign?.holdsTensors && (!promisesTensors || isText(head))) return otherFile(path, kind ?? "not a tensor file");
  const reason = kind ?? (isRaw ? "raw dump, which needs --dtype" : "tensor file of an unknown kind");
  return { path, skip: unread(reason, statSync(path).size) };
}

function sort(path: string, layout: RawLayout, isInOrbax: boolean): Sorted {
  const extension = extensionOf(path);
  if (basename(path) === CONFIG_NAME) return otherFile(path, "precision-scan's config");
  const head = headOf(path);
  const identity = identify(head, extension, RAW_EXTENSIONS.includes(extension) ? layout : {});
  if (identity.kind !== "readable") {
    const isOrbaxData = isInOrbax && !isText(head) && !extension.match(/[a-z]/);
    return sortUnreadable(path, head, isOrbaxData ? { kind: "foreign", foreign: ORBAX } : identity);
  }
  const { reader } = identity;
  const isRaw = !("kind" in reader);
  if (reader !== jsonReader) return { path, hidesJson: isRaw || HIDE_JSON.includes(reader) };
  const shards = shardsOf(path);
  if (shards) return { ...otherFile(path, "shard index"), shards };
  return jsonReader.extensions.includes(extension) ? { path, json: true } : otherFile(path, "not a tensor file");
}

/** `pytorch_model-00001-of-00002.bin` and `model.safetensors` are the same model. */
function modelOf(path: string): string {
  const stem = basename(path)
    .replace(/\.[^.]+$/, "")
    .replace(/-\d+-of-\d+/, "")
    .replace(/^(pytorch|tf|flax)_/, "");
  return join(dirname(path), stem);
}

function checkIndexes(files: Sorted[]): void {
  const binaries = files.filter(({ skip, json }) => !skip && !json).map(({ path }) => path);
  for (const { path, shards = [] } of files) {
    // A download of one form of a model often brings the other form's index too.
    const isOtherForm = (binary: string): boolean =>
      modelOf(binary) === modelOf(shards[0]) &&
      extensionOf(binary) !== extensionOf(shards[0]) &&
      (extensionOf(binary) === ".safetensors" || !shards.some(existsSync));
    if (shards.length > 0 && !binaries.some(isOtherForm)) checkShards(path, shards);
  }
}

/** Tells whether a path is one of the Hub's copies of a safetensors model among the entries. */
function copyTest(entries: Entry[]): (path: string) => boolean {
  const models = entries.filter(({ path, skip }) => !skip && /^model.*\.safetensors$/.test(basename(path)));
  const homes = new Set(models.map(({ path }) => posix.dirname(path)));
  return (path) =>
    [...path.matchAll(/\//g)].some(
      ({ index }) => homes.has(path.slice(0, index) || "/") && HUB_COPY.test(path.slice(index + 1)),
    );
}

export function listFolder(folder: string, layout: RawLayout): Found[] {
  const entries = walkFolder(folder, isBinaryTensorName).sort((left, right) => byCodePoint(left.path, right.path));
  const isCopy = copyTest(entries);
  // A distributed checkpoint's metadata is hidden, and has to be read even if it is damaged past recognition.
  const metadata = new Set(entries.flatMap(({ path }) => metadataOf(path) ?? []));
  // Orbax's data files are bare compressed chunks, which only this file above them gives away.
  const orbaxHomes = entries.flatMap(({ path }) => /^(.*\/)_METADATA$/s.exec(path)?.[1] ?? []);
  const isInOrbax = (path: string): boolean => orbaxHomes.some((home) => path.startsWith(home));
  const files = entries.map((entry): Sorted => {
    const { path } = entry;
    if (isCopy(path) && entry.skip?.reason !== "hidden")
      return { path, skip: skip("copy", "copy of the safetensors model") };
    const isMetadata = basename(path) === ".metadata" && distributedReader.recognises(headIfThere(path));
    if (isMetadata || metadata.has(path)) return { path, hidesJson: true };
    return entry.skip ? entry : sort(path, layout, isInOrbax(path));
  });
  checkIndexes(files);
  const hidesJson = files.some((file) => file.hidesJson);
  const prefix = `${folder.replace(/\/+$/, "")}/`;
  return files.map(({ path, skip: why, json }) => {
    if (json && hidesJson) return otherFile(path, "JSON beside binary tensor files");
    return { path, skip: why, name: why?.code === "unread" ? path.slice(prefix.length) : undefined };
  });
}

function headIfThere(path: string): Buffer {
  return existsSync(path) ? headOf(path) : Buffer.alloc(0);
}
