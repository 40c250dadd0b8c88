/** A file to which `torch.save`, `pickle.dump` or `np.savez` wrote, once or several times in a row. */

import { cutShort, type Source, slice } from "../../bytes/source.js";
import { listZip } from "../../bytes/zip.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { headOf, isNpy, isPickle, isZip, KERAS_WEIGHTS, TORCH_PICKLE } from "../magic.js";
import * as npy from "../numpy/npy.js";
import { npzEntries } from "../numpy/npz.js";
import { trailingBytes } from "../other-data.js";
import { aliasEntry, type Entry, type ReadContext, type SavedRecord } from "../reader.js";
import { endsInLaterZip, zipExtent } from "./zip-extent.js";

async function* zipMembers(archive: Source, context: ReadContext): AsyncGenerator<Entry> {
  const members = await listZip(archive);
  const has = (pattern: RegExp): boolean => members.some(({ name }) => pattern.test(name));
  if (has(TORCH_PICKLE)) yield* (await import("../pickle/files.js")).torchZipMembers(archive, members, "", context);
  else if (has(KERAS_WEIGHTS)) yield* (await import("../hdf5/entries.js")).kerasEntries(archive, members, context);
  else yield* npzEntries(archive, members, context);
}

function zipRecord(file: Source, start: number): SavedRecord {
  const extent = zipExtent(file, start);
  if (!extent && (start > 0 || endsInLaterZip(file))) throw cutShort(file.label, ": the zip's directory is missing");
  // Listing a first zip that has no proper end tells what is wrong with it.
  const { base, end } = extent ?? { base: 0, end: file.size };
  return { length: end - start, read: (context) => zipMembers(slice(file, base, end - base), context) };
}

async function recordAt(file: Source, start: number): Promise<SavedRecord> {
  const rest = slice(file, start);
  const head = headOf(rest);
  if (isZip(head)) return zipRecord(file, start);
  if (isNpy(head)) return { length: rest.size, read: (context) => npy.read(rest, context) };
  return (await import("../pickle/files.js")).pickleRecord(rest, start === 0);
}

async function* numbered(record: SavedRecord, index: number, context: ReadContext): AsyncGenerator<Entry> {
  const full = (name: string): string => (name === "" ? String(index) : `${index}.${name}`);
  const { wants, note } = context;
  const inner: ReadContext = {
    ...context,
    wants: (name) => wants(full(name)),
    note: note && ((name, value) => note(full(name), value)),
  };
  for await (const member of record.read(inner)) {
    const name = full(member.name);
    if (member.aliasOf !== undefined) yield aliasEntry(name, full(member.aliasOf));
    else yield { ...member, name, partOf: member.partOf && full(member.partOf) };
  }
}

/** Where there are several records, their members' names start with 0, 1 and so on. */
export async function* read(file: Source, context: ReadContext): AsyncGenerator<Entry> {
  for (let index = 0, start = 0; ; index++) {
    checkLimit(file.label, LIMITS.tensors, index);
    const label = index === 0 ? file.label : `save ${index + 1} in ${file.label}`;
    const record = await recordAt({ ...file, label }, start);
    start += record.length;
    const rest = slice(file, start);
    const more = [isZip, isNpy, isPickle].some((starts) => starts(headOf(rest)));
    yield* more || index > 0 ? numbered(record, index, context) : record.read(context);
    if (!more) return yield* trailingBytes(rest, "", "what was saved", context);
  }
}
