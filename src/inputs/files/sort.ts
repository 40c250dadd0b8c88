/** What one file in a folder is: tensors to read, tensors that we cannot read, or something else. */

import { existsSync, statSync } from "node:fs";
import { basename } from "node:path";
import { withFile } from "../../bytes/files.js";
import { peekInflated } from "../../bytes/gzip.js";
import { extensionOf, identify, isGzip, isReadable, promisedBy } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import { isText } from "../../read/other-data.js";
import { RAW_EXTENSIONS } from "../../read/raw.js";
import type { RawLayout } from "../../read/reader.js";
import { type Foreign, ORBAX, TENSOR_EXTENSIONS } from "../../read/signatures.js";
import { skip, unread } from "../../read/skips.js";
import { CONFIG_NAME } from "../../support/package.js";
import { shardsOf } from "./shard-index.js";
import type { FolderEntry } from "./walk.js";

export interface Found extends FolderEntry {
  /** For an unread file, what the filters call it: its path from the folder that was given. */
  name?: string;
  /** The shard index that named it. */
  index?: string;
  /** For a shard index, the files that it names. */
  shards?: string[];
  /** For an unread file, its kind if we know it. */
  foreign?: Foreign;
  /** For a file that is read. Beside a binary one, JSON is a model's settings or a run's log. */
  form?: "json" | "binary";
}

export function isBinaryTensorName(path: string): boolean {
  const promised = promisedBy(extensionOf(path));
  return promised !== undefined && !promised.isText;
}

function plainHeadOf(path: string): Buffer {
  const head = withFile(path, (source) => {
    const stored = headOf(source);
    return isGzip(stored) ? peekInflated(source, "gzip") : stored;
  });
  return head ?? Buffer.alloc(0);
}

export function otherFile(path: string, reason: string): Found {
  return { path, skip: skip("other-file", reason) };
}

export function isDistributedMetadata(path: string): boolean {
  const kind = basename(path) === ".metadata" && existsSync(path) ? identify(plainHeadOf(path), "") : undefined;
  return isReadable(kind) && kind.id === "distributed";
}

function sortUnreadable(path: string, head: Buffer, foreign: Foreign | undefined): Found {
  const isRaw = RAW_EXTENSIONS.includes(extensionOf(path));
  const promisesTensors = isRaw || TENSOR_EXTENSIONS.test(path);
  // Opening it says what is wrong with it.
  if (foreign?.broken && promisesTensors) return { path };
  if (isBinaryTensorName(path) && !foreign?.holdsTensors) return { path };
  const kind = foreign?.kind.replace(/^an? |,.*/g, "");
  // A MATLAB file starts with a line of text.
  if (!foreign?.holdsTensors && (!promisesTensors || isText(head))) return otherFile(path, kind ?? "not a tensor file");
  const reason = kind ?? (isRaw ? "raw dump, which needs --dtype" : "tensor file of an unknown kind");
  return { path, foreign, skip: unread(reason, statSync(path).size) };
}

export function sortFile(path: string, layout: RawLayout, isInOrbax: boolean): Found {
  const extension = extensionOf(path);
  if (basename(path) === CONFIG_NAME) return otherFile(path, "precision-scan's config");
  const head = plainHeadOf(path);
  const kind = identify(head, extension, RAW_EXTENSIONS.includes(extension) ? layout : {});
  if (!isReadable(kind)) {
    const isOrbaxData = isInOrbax && !isText(head) && !/[a-z]/.test(extension);
    return sortUnreadable(path, head, isOrbaxData ? ORBAX : kind);
  }
  if (kind.id !== "json") return kind.isText ? { path } : { path, form: "binary" };
  const shards = shardsOf(path);
  if (shards) return { ...otherFile(path, "shard index"), shards };
  return kind.extensions?.includes(extension) ? { path, form: "json" } : otherFile(path, "not a tensor file");
}
