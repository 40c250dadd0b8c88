/** Which of a folder's files are scanned, and why the others are not. */

import { existsSync } from "node:fs";
import { basename, posix } from "node:path";
import { isHubCopy, isHubModel, modelOf } from "../../model/files.js";
import { extensionOf } from "../../read/identify.js";
import type { RawLayout } from "../../read/reader.js";
import { skip } from "../../read/skips.js";
import { byCodePoint } from "../../support/text.js";
import { checkShards, metadataOf } from "./shard-index.js";
import { type Found, isBinaryTensorName, isDistributedMetadata, otherFile, sortFile } from "./sort.js";
import { type FolderEntry, walkFolder } from "./walk.js";

function checkIndexes(files: Found[]): void {
  const binaries = files.filter(({ skip, form }) => !skip && form !== "json").map(({ path }) => path);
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
function copyTest(entries: FolderEntry[]): (path: string) => boolean {
  const models = entries.filter(({ path, skip }) => !skip && isHubModel(basename(path)));
  const homes = new Set(models.map(({ path }) => posix.dirname(path)));
  return (path) =>
    [...path.matchAll(/\//g)].some(
      ({ index }) => homes.has(path.slice(0, index) || "/") && isHubCopy(path.slice(index + 1)),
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
  const files = entries.map((entry): Found => {
    const { path } = entry;
    if (isCopy(path) && !entry.isHidden) return { path, skip: skip("copy", "copy of the safetensors model") };
    if (isDistributedMetadata(path) || metadata.has(path)) return { path, form: "binary" };
    return entry.skip ? entry : sortFile(path, layout, isInOrbax(path));
  });
  checkIndexes(files);
  const hasBinary = files.some(({ form }) => form === "binary");
  const prefix = `${folder.replace(/\/+$/, "")}/`;
  return files.map((file) => {
    if (file.form === "json" && hasBinary) return otherFile(file.path, "JSON beside binary tensor files");
    return file.skip?.code === "unread" ? { ...file, name: file.path.slice(prefix.length) } : file;
  });
}
