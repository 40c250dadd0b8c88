/** Which of a folder's files are scanned, and why the others are not. */

import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { basename, posix } from "node:path";
import { withFile } from "../../bytes/files.js";
import { peekInflated } from "../../bytes/gzip.js";
import { isHubCopy, isHubModel, isNeverTensors, modelOf } from "../../model/files.js";
import { extensionOf, identify, isGzip, isReadable, promisedBy } from "../../read/identify.js";
import { headOf } from "../../read/magic.js";
import { isText } from "../../read/other-data.js";
import { RAW_EXTENSIONS } from "../../read/raw.js";
import type { RawLayout } from "../../read/reader.js";
import { type Foreign, ORBAX, TENSOR_EXTENSIONS } from "../../read/signatures.js";
import { skip, unread } from "../../read/skips.js";
import { attempt } from "../../support/errors.js";
import { CONFIG_NAME } from "../../support/package.js";
import { byCodePoint, printable, quoted } from "../../support/text.js";
import { checkShards, type Found, metadataOf, shardsOf } from "./parts.js";
import { protectFolder } from "./protect.js";
import { checkUtf8, type Name, namesIn, prefixOf, statIfThere } from "./walk.js";

interface Sorted extends Found {
  /** For a file that is read. Beside a binary one, JSON is a model's settings or a run's log. */
  form?: "json" | "binary";
  /** For a shard index, the files that it names. */
  shards?: string[];
}

function otherFile(path: string, reason: string): Found {
  return { path, skip: skip("other-file", reason) };
}

function isBinaryTensorName(path: string): boolean {
  const promised = promisedBy(extensionOf(path));
  return promised !== undefined && !promised.isText;
}

/** Version control, caches and macOS keep copies and side files under such names. */
function isHidden(path: string): boolean {
  return posix.basename(path).startsWith(".");
}

function isLockedFile({ path, bytes }: Name): boolean {
  try {
    accessSync(path, constants.R_OK);
    return false;
  } catch {
    return !statIfThere(bytes)?.isDirectory();
  }
}

function walk(folder: string, visited = new Set<string>()): Found[] {
  const real = attempt(`read the folder ${printable(folder)}`, () => realpathSync(folder));
  if (visited.has(real)) return [{ path: folder, skip: skip("alias", "link to a folder that is already scanned") }];
  visited.add(real);
  return namesIn(folder).flatMap((name) => {
    const { path } = name;
    if (isHidden(path)) return otherFile(path, "hidden");
    if (isNeverTensors(path) && isLockedFile(name)) return otherFile(path, "cannot be opened");
    checkUtf8(name);
    const stats = statIfThere(path);
    // A tensor file that is a dangling link is left in, so that opening it says so.
    if (!stats) return isBinaryTensorName(path) ? { path } : otherFile(path, "broken link");
    if (stats.isDirectory()) return walk(path, visited);
    return stats.isFile() ? { path } : otherFile(path, "not a regular file");
  });
}

function plainHeadOf(path: string): Buffer {
  const head = withFile(path, (source) => {
    const stored = headOf(source);
    return isGzip(stored) ? peekInflated(source, "gzip") : stored;
  });
  return head ?? Buffer.alloc(0);
}

function isDistributedMetadata(path: string): boolean {
  const kind = basename(path) === ".metadata" && existsSync(path) ? identify(plainHeadOf(path), "") : undefined;
  return isReadable(kind) && kind.id === "distributed";
}

function sortUnreadable(path: string, name: string, head: Buffer, foreign: Foreign | undefined): Found {
  const isRaw = RAW_EXTENSIONS.includes(extensionOf(path));
  const promisesTensors = isRaw || TENSOR_EXTENSIONS.test(path);
  // Opening it says what is wrong with it.
  if (foreign?.broken && promisesTensors) return { path };
  if (isBinaryTensorName(path) && !foreign?.holdsTensors) return { path };
  const kind = foreign?.kind.replace(/^an? |,.*/g, "");
  // A MATLAB file starts with a line of text.
  if (!foreign?.holdsTensors && (!promisesTensors || isText(head))) return otherFile(path, kind ?? "not a tensor file");
  const reason = kind ?? (isRaw ? "raw dump, which needs --dtype" : "tensor file of an unknown kind");
  const hint = foreign?.holdsTensors ? `${quoted(name)} is ${foreign.kind}. ${foreign.hint}` : undefined;
  return { path, name, hint, skip: unread(reason, statSync(path).size) };
}

/** `name` is the file's path from the folder. */
function sortFile(path: string, name: string, layout: RawLayout, isInOrbax: boolean): Sorted {
  if (basename(path) === CONFIG_NAME) return otherFile(path, "precision-scan's config");
  const extension = extensionOf(path);
  const head = plainHeadOf(path);
  const kind = identify(head, extension, RAW_EXTENSIONS.includes(extension) ? layout : {});
  if (!isReadable(kind)) {
    const isOrbaxData = isInOrbax && !isText(head) && !/[a-z]/.test(extension);
    return sortUnreadable(path, name, head, isOrbaxData ? ORBAX : kind);
  }
  if (kind.id !== "json") return kind.isText ? { path } : { path, form: "binary" };
  const shards = shardsOf(path);
  if (shards) return { ...otherFile(path, "shard index"), shards };
  return kind.extensions?.includes(extension) ? { path, form: "json" } : otherFile(path, "not a tensor file");
}

function checkIndexes(files: Sorted[]): void {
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

export function listFolder(folder: string, layout: RawLayout, outputs: readonly string[] = []): Found[] {
  const entries = walk(folder).sort((left, right) => byCodePoint(left.path, right.path));
  const paths = entries.map(({ path }) => path);
  const homeOf = (path: string): string => prefixOf(posix.dirname(path));
  const hubModels = entries.filter(({ path, skip }) => !skip && isHubModel(basename(path)));
  const hubHomes = new Set(hubModels.map(({ path }) => homeOf(path)));
  const isCopy = (path: string): boolean =>
    [...path.matchAll(/(?<=\/)/g)].some(
      ({ index }) => hubHomes.has(path.slice(0, index)) && isHubCopy(path.slice(index)),
    );
  // A distributed checkpoint's metadata is hidden, and has to be read even if it is damaged past recognition.
  const metadata = new Set(paths.map(metadataOf));
  // Orbax's data files are bare compressed chunks, which only this file above them gives away.
  const orbaxHomes = paths.filter((path) => path.endsWith("/_METADATA")).map(homeOf);

  const files = entries.map((entry): Sorted => {
    const { path } = entry;
    if (isCopy(path) && !isHidden(path)) return { path, skip: skip("copy", "copy of the safetensors model") };
    if (isDistributedMetadata(path) || metadata.has(path)) return { path, form: "binary" };
    const isInOrbax = orbaxHomes.some((home) => path.startsWith(home));
    return entry.skip ? entry : sortFile(path, path.slice(prefixOf(folder).length), layout, isInOrbax);
  });
  checkIndexes(files);
  for (const output of outputs) protectFolder(folder, paths, output);
  if (!files.some(({ form }) => form === "binary")) return files;
  return files.map((file) => (file.form === "json" ? otherFile(file.path, "JSON beside binary tensor files") : file));
}
