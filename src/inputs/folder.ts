/** Which of a folder's files are scanned, and why the others are not. */

import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { withFile } from "../bytes/files.js";
import { peekInflated } from "../bytes/gzip.js";
import { readUpTo, type Source } from "../bytes/source.js";
import { extensionOf, HEAD_BYTES, identify, isGzip, readerFor } from "../read/identify.js";
import { jsonReader } from "../read/json/reader.js";
import { RAW_EXTENSIONS } from "../read/raw.js";
import type { RawLayout } from "../read/reader.js";
import { type Skip, skip, unread } from "../read/skips.js";
import { CONFIG_NAME } from "../support/package.js";
import { byCodePoint } from "../support/text.js";
import { checkShards, shardsOf } from "./shard-index.js";
import { walkFolder } from "./walk.js";

export interface Found {
  path: string;
  /** Why it is passed over. */
  skip?: Skip;
  /** The shard index that named it. */
  index?: string;
}

type Sorted = Found & { json?: boolean; shards?: string[] };

function isBinaryTensorName(path: string): boolean {
  const reader = readerFor(extensionOf(path));
  return reader !== undefined && reader !== jsonReader;
}

function headOf(path: string): Buffer {
  const head = withFile(path, (source) => readUpTo(source, 0, HEAD_BYTES)) ?? Buffer.alloc(0);
  if (!isGzip(head)) return head;

  return withFile(path, (source: Source) => peekInflated(source, "gzip")) ?? head;
}

function sort(path: string, layout: RawLayout): Sorted {
  const extension = extensionOf(path);
  if (basename(path) === CONFIG_NAME) return { path, skip: skip("other-file", "precision-scan's config") };
  const raw = RAW_EXTENSIONS.includes(extension);
  const identity = identify(headOf(path), extension, raw ? layout : {});
  if (identity.kind === "readable") {
    if (identity.reader !== jsonReader) return { path };
    const shards = shardsOf(path);
    if (shards) return { path, skip: skip("other-file", "shard index"), shards };
    return jsonReader.extensions.includes(extension)
      ? { path, json: true }
      : { path, skip: skip("other-file", "not a tensor file") };
  }
  const broken = identity.kind === "foreign" && identity.foreign.broken;
  if (isBinaryTensorName(path) || (broken && [".bin", ".ckpt"].includes(extension))) return { path };
  if (identity.kind === "foreign") {
    const reason = identity.foreign.kind.replace(/^an? |,.*/g, "");
    return {
      path,
      skip: identity.foreign.holdsTensors ? unread(reason, statSync(path).size) : skip("other-file", reason),
    };
  }
  return {
    path,
    skip: raw ? skip("other-file", "raw dump, which needs --dtype") : skip("other-file", "not a tensor file"),
  };
}

/** `pytorch_model-00001-of-00002.bin` and `model.safetensors` are the same model. */
function modelOf(path: string): string {
  const stem = basename(path)
    .replace(/\.[^.]+$/, "")
    .replace(/-\d+-of-\d+/, "")
    .replace(/^pytorch_/, "");
  return join(dirname(path), stem);
}

export function listFolder(folder: string, layout: RawLayout): Found[] {
  const found = walkFolder(folder, isBinaryTensorName);
  const files: Sorted[] = [];
  for (const file of found.sort((left, right) => byCodePoint(left.path, right.path))) {
    files.push(file.skip ? file : sort(file.path, layout));
  }
  const binaries = files.filter(({ skip, json }) => !skip && !json).map(({ path }) => path);
  const asSafetensors = new Set(binaries.filter((path) => extensionOf(path) === ".safetensors").map(modelOf));
  for (const { path, shards = [] } of files) {
    // A download of one form of a model often brings the other form's index too.
    const isOtherForm = (binary: string): boolean =>
      modelOf(binary) === modelOf(shards[0]) &&
      extensionOf(binary) !== extensionOf(shards[0]) &&
      (extensionOf(binary) === ".safetensors" || !shards.some(existsSync));
    if (shards.length > 0 && !binaries.some(isOtherForm)) checkShards(path, shards);
  }
  return files.map(({ path, skip: earlier, json }) => {
    if (json && binaries.length > 0) return { path, skip: skip("other-file", "JSON beside binary tensor files") };
    const isPyTorch = !earlier && [".bin", ".pt", ".pth", ".ckpt"].includes(extensionOf(path));
    return {
      path,
      skip:
        isPyTorch && asSafetensors.has(modelOf(path)) ? skip("copy", "PyTorch copy of the safetensors model") : earlier,
    };
  });
}
