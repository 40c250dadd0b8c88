/** The members of an HDF5 file, alone or in Keras's zip. */

import { release, type Source, slice } from "../../bytes/source.js";
import { openMember, type ZipMember } from "../../bytes/zip.js";
import { CODES_IN } from "../../model/quantised.js";
import { sumOf } from "../../support/collections.js";
import { clipped } from "../../support/text.js";
import { type Dtype, isInteger } from "../../tensor/dtypes.js";
import { trailingBytes } from "../other-data.js";
import { aliasEntry, dotted, type Entry, type ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { skipOfZipMember } from "../zip-members.js";
import { connect } from "./client.js";
import { Datasets } from "./datasets.js";
import type { Dataset } from "./protocol.js";
import { extentOf } from "./superblock.js";
import { classify } from "./types.js";

const KERAS_DESCRIPTION = /^(config|metadata|model\.weights)\.json$/;

function nameOf(path: string): string {
  return path.replace(/^\//, "").replaceAll("/", ".");
}

/** Keras keeps a quantised kernel as bytes with its scales in another variable. */
function isKerasCodes(name: string, { metadata }: Dataset, dtype: Dtype): boolean {
  return isInteger(dtype) && dtype.bytes === 1 && (metadata.shape?.length ?? 0) > 1 && CODES_IN.keras.test(name);
}

/** `fileName` is its name inside a zip. */
export async function* read(file: Source, context: ReadContext, fileName = ""): AsyncGenerator<Entry> {
  const call = connect(file);
  const { entries, halves } = await call("list");
  const all = entries.filter((entry) => entry.kind === "dataset");
  const byName = new Map(all.map((dataset) => [nameOf(dataset.path), dataset]));
  const share = file.size / sumOf(all, ({ metadata }) => metadata.size * metadata.total_size);
  const datasets = new Datasets(file, call, (bytes) => context.advance(file, Math.floor(bytes * Math.min(share, 1))));

  async function* entriesOf(name: string, dataset: Dataset & { path: string }): AsyncGenerator<Entry> {
    const type = classify(dataset, halves);
    if ("code" in type) return yield { name, skip: type };
    if (isKerasCodes(name, dataset, type) && !context.asStored)
      return yield { name, skip: unread(`Keras's ${type.name} codes`, dataset.metadata.total_size) };
    const opened = await datasets.open(dataset.path, dataset, type);
    if ("code" in opened) return yield { name, skip: opened };
    try {
      yield { name, unordered: true, values: opened.values };
    } finally {
      release(opened.source);
    }
  }

  /** A filter can leave out a dataset's own name. The first link that is wanted then stands in for it. */
  const standIns = new Map<string, string>();
  async function* linkEntries(name: string, target: string): AsyncGenerator<Entry> {
    const original = byName.get(target);
    if (!original) return yield { name, skip: skip("alias", `alias of ${clipped(target)}`) };
    const readAs = context.wants(target) ? target : standIns.get(target);
    if (readAs !== undefined) return yield aliasEntry(name, readAs);
    standIns.set(target, name);
    yield* entriesOf(name, original);
  }

  for (const entry of entries) {
    const name = nameOf(entry.path);
    if (!context.wants(name)) yield { name };
    else if (entry.kind === "dataset") yield* entriesOf(name, entry);
    else if (entry.kind === "alias") yield* linkEntries(name, nameOf(entry.target));
    else yield { name, skip: unread(`link to another file, ${clipped(entry.file)}`) };
  }
  const { start, end } = extentOf(file);
  if (start > 0) yield { name: dotted(fileName, "user-block"), skip: skip("other-file", "HDF5 user block") };
  yield* trailingBytes(slice(file, end), fileName, "the HDF5 data", context);
}

/** A `.keras` file is a zip of the model's description and its weights, which may be in several shards. */
export async function* kerasEntries(
  archive: Source,
  members: ZipMember[],
  context: ReadContext,
): AsyncGenerator<Entry> {
  for (const member of members) {
    const { name } = member;
    if (KERAS_DESCRIPTION.test(name)) continue;
    if (!name.endsWith(".h5")) {
      yield { name, skip: skipOfZipMember(archive, member, "file beside the model's weights") };
      continue;
    }
    const weights = await openMember(archive, member, context);
    try {
      yield* read(weights, context, name);
    } finally {
      release(weights);
    }
  }
}
