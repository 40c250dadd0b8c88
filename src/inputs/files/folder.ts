/** Which of a folder's files are scanned, and why the others are not. */

import { existsSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { extensionOf } from "../../read/identify.js";
import type { RawLayout } from "../../read/reader.js";
import { skip } from "../../read/skips.js";
import { byCodePoint } from "../../support/text.js";
import { checkShards, metadataOf } from "./shard-index.js";
import { type Found, isBinaryTensorName, isDistributedMetadata, otherFile, type Sorted, sortFile } from "./sort.js";
import { type Entry, walkFolder } from "./walk.js";

/** What the Hub keeps beside `model*.safetensors` for other frameworks, by the path from that file's folder. */
const HUB_COPY =
  /^(pytorch_model[^/]*\.bin|tf_model(-\d+-of-\d+)?\.h5|flax_model(-\d+-of-\d+)?\.msgpack|rust_model\.ot|[^/]*\.(tflite|onnx))$|^(onnx|openvino|coreml|original)\//;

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
    if (isDistributedMetadata(path) || metadata.has(path)) return { path, hidesJson: true };
    return entry.skip ? entry : sortFile(path, layout, isInOrbax(path));
  });
  checkIndexes(files);
  const hidesJson = files.some((file) => file.hidesJson);
  const prefix = `${folder.replace(/\/+$/, "")}/`;
  return files.map(({ path, skip: why, json }) => {
    if (json && hidesJson) return otherFile(path, "JSON beside binary tensor files");
    return { path, skip: why, name: why?.code === "unread" ? path.slice(prefix.length) : undefined };
  });
}
