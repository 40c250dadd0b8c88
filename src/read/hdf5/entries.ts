/** The members of an HDF5 file, alone or in Keras's zip. */

import { readUpTo, release, type Source, slice, startsWith } from "../../bytes/source.js";
import { openMember, type ZipMember } from "../../bytes/zip.js";
import { CODES_IN } from "../../model/quantised.js";
import { sumOf } from "../../support/collections.js";
import { clipped } from "../../support/text.js";
import { type Dtype, isInteger } from "../../tensor/dtypes.js";
import { HDF5 } from "../magic.js";
import { trailingBytes } from "../other-data.js";
import { aliasEntry, dotted, type Entry, type ReadContext, standIns } from "../reader.js";
import { skip, unread } from "../skips.js";
import { Walk } from "../walk.js";
import { skipOfZipMember } from "../zip-members.js";
import { connect } from "./client.js";
import { Datasets } from "./datasets.js";
import type { Dataset } from "./thread.js";
import { classify } from "./types.js";

const KERAS_DESCRIPTION = /^(config|metadata|model\.weights)\.json$/;

function nameOf(path: string): string {
  return path.replace(/^\//, "").replaceAll("/", ".");
}

/** Keras keeps a quantised kernel as bytes with its scales in another variable. */
function isKerasCodes(name: string, { metadata }: Dataset, dtype: Dtype): boolean {
  return isInteger(dtype) && dtype.bytes === 1 && (metadata.shape?.length ?? 0) > 1 && CODES_IN.keras.test(name);
}

/** For each version of the superblock: the places of the size of an address, and of the first address. */
const LAYOUTS = [
  { addressBytesAt: 13, addressesAt: 24 },
  { addressBytesAt: 13, addressesAt: 28 },
  { addressBytesAt: 9, addressesAt: 12 },
  { addressBytesAt: 9, addressesAt: 12 },
];

/**
 * Which part of a file is HDF5's: the library has checked it, but its bindings do not tell.
 * The superblock is at 0, 512, 1024 and so on.
 */
function extentOf(file: Source): { start: number; end: number } {
  let start = 0;
  while (start < file.size && !startsWith(readUpTo(file, start, HDF5.magic.length), HDF5.magic))
    start = Math.max(2 * start, HDF5.smallestUserBlock);
  const walk = new Walk(file, "HDF5 file");
  walk.position = start + HDF5.magic.length;
  const { addressBytesAt, addressesAt } = LAYOUTS[walk.byte()];
  walk.position = start + addressBytesAt;
  const addressBytes = walk.byte();
  walk.position = start + addressesAt;
  const [base, , end] = Array.from({ length: 3 }, () => walk.unsigned(addressBytes));
  // The base differs from the start when a user block was put in front afterwards.
  return { start, end: Math.min(start + Math.max(end - base, 0), file.size) };
}

/** `fileName` is its name inside a zip. */
export async function* read(file: Source, context: ReadContext, fileName = ""): AsyncGenerator<Entry> {
  const call = connect(file);
  const { members, halves } = await call("list");
  const all = members.filter((member) => member.kind === "dataset");
  const byName = new Map(all.map((dataset) => [nameOf(dataset.path), dataset]));
  const share = file.size / sumOf(all, ({ metadata }) => metadata.size * metadata.total_size);
  const datasets = new Datasets(file, call, context, Math.min(share, 1));
  const readAs = standIns(context);

  async function datasetEntry(name: string, dataset: Dataset): Promise<Entry> {
    const type = classify(dataset, halves);
    if ("code" in type) return { name, skip: type };
    if (isKerasCodes(name, dataset, type) && !context.asStored)
      return { name, skip: unread(`Keras's ${type.name} codes`, dataset.metadata.total_size) };
    const values = await datasets.open(dataset, type);
    return "code" in values ? { name, skip: values } : { name, unordered: true, values };
  }

  async function linkEntry(name: string, target: string): Promise<Entry> {
    const original = byName.get(target);
    if (!original) return { name, skip: skip("alias", `alias of ${clipped(target)}`) };
    const owner = readAs(name, target);
    return owner !== undefined ? aliasEntry(name, owner) : datasetEntry(name, original);
  }

  for (const member of members) {
    const name = nameOf(member.path);
    if (!context.wants(name)) yield { name };
    else if (member.kind === "dataset") yield datasetEntry(name, member);
    else if (member.kind === "alias") yield linkEntry(name, nameOf(member.target));
    else yield { name, skip: unread(`link to another file, ${clipped(member.target)}`) };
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
