/** What one file in a folder is: tensors to read, tensors that we cannot read, or something else. */

import { existsSync, statSync } from "node:fs";
import { basename } from "node:path";
import { withFile } from "../../bytes/files.js";
import { peekInflated } from "../../bytes/gzip.js";
import { readUpTo } from "../../bytes/source.js";
import { distributedReader, strayShardReader } from "../../read/distributed/reader.js";
import { ORBAX, reasonFor } from "../../read/foreign.js";
import { extensionOf, HEAD_BYTES, identify, isGzip, readerFor, type Unreadable } from "../../read/identify.js";
import { jsonReader } from "../../read/json/reader.js";
import { npyReader } from "../../read/numpy/npy.js";
import { isText } from "../../read/other-data.js";
import { pickleReader } from "../../read/pickle/readers.js";
import { RAW_EXTENSIONS } from "../../read/raw.js";
import type { RawLayout } from "../../read/reader.js";
import { zipReader } from "../../read/readers.js";
import { safetensorsReader } from "../../read/safetensors/reader.js";
import { skip, unread } from "../../read/skips.js";
import { CONFIG_NAME } from "../../support/package.js";
import { shardsOf } from "./shard-index.js";
import type { Entry } from "./walk.js";

export interface Found extends Entry {
  /** For an unread file, what the filters call it: its path from the folder that was given. */
  name?: string;
  /** The shard index that named it. */
  index?: string;
}

export interface Sorted extends Found {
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

/** Names that promise tensors, for content that we cannot tell: other frameworks' files, and ours compressed. */
const TENSOR_NAME =
  /\.(ckpt|pkl|pickle|joblib|nemo|pdi?params|params|caffemodel|mlmodel|weights|pb|tflite|engine|ot|pt[el]|t7|onnx[._]data|(np[yz]|pth?|ckpt|safetensors|bin|pkl)\.(zst|xz|bz2|lz4|7z|tar))(\.gz)?$/i;

export function isBinaryTensorName(path: string): boolean {
  const reader = readerFor(extensionOf(path));
  return reader !== undefined && reader !== jsonReader;
}

function headOf(path: string): Buffer {
  const head = withFile(path, (source) => readUpTo(source, 0, HEAD_BYTES)) ?? Buffer.alloc(0);
  if (!isGzip(head)) return head;
  return withFile(path, (source) => peekInflated(source, "gzip")) ?? head;
}

export function otherFile(path: string, reason: string): Sorted {
  return { path, skip: skip("other-file", reason) };
}

export function isDistributedMetadata(path: string): boolean {
  return basename(path) === ".metadata" && existsSync(path) && distributedReader.recognises(headOf(path));
}

function sortUnreadable(path: string, head: Buffer, identity: Unreadable): Sorted {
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

export function sortFile(path: string, layout: RawLayout, isInOrbax: boolean): Sorted {
  const extension = extensionOf(path);
  if (basename(path) === CONFIG_NAME) return otherFile(path, "precision-scan's config");
  const head = headOf(path);
  const identity = identify(head, extension, RAW_EXTENSIONS.includes(extension) ? layout : {});
  if (identity.kind !== "readable") {
    const isOrbaxData = isInOrbax && !isText(head) && !/[a-z]/.test(extension);
    return sortUnreadable(path, head, isOrbaxData ? { kind: "foreign", foreign: ORBAX } : identity);
  }
  const { reader } = identity;
  const isRaw = !("kind" in reader);
  if (reader !== jsonReader) return { path, hidesJson: isRaw || HIDE_JSON.includes(reader) };
  const shards = shardsOf(path);
  if (shards) return { ...otherFile(path, "shard index"), shards };
  return jsonReader.extensions.includes(extension) ? { path, json: true } : otherFile(path, "not a tensor file");
}
