/** A file to which `torch.save`, `pickle.dump` or `np.savez` wrote, once or several times in a row. */

import { cutShort, readUpTo, type Source, slice } from "../../bytes/source.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { npyMembers, npyReader } from "../numpy/npy.js";
import { SAMPLE_BYTES, trailingBytes } from "../other-data.js";
import { pickleReader } from "../pickle/readers.js";
import { aliasMember, type Member, type Members, type ReadContext } from "../reader.js";
import { zipMembers, zipReader } from "../readers.js";
import { endsInLaterZip, zipExtent } from "./zip-extent.js";

/** What one call wrote. */
export interface SavedRecord {
  length: number;
  read(context: ReadContext): Members;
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
  const head = readUpTo(rest, 0, SAMPLE_BYTES);
  if (zipReader.recognises(head)) return zipRecord(file, start);
  if (npyReader.recognises(head)) return { length: rest.size, read: (context) => npyMembers(rest, "", context) };
  return (await import("../pickle/files.js")).pickleRecord(rest, start === 0);
}

function startsRecord(rest: Source): boolean {
  const head = readUpTo(rest, 0, SAMPLE_BYTES);
  return [zipReader, npyReader, pickleReader].some((reader) => reader.recognises(head));
}

async function* numbered(record: SavedRecord, index: number, context: ReadContext): AsyncGenerator<Member> {
  const full = (name: string): string => (name === "" ? String(index) : `${index}.${name}`);
  const { wants, note } = context;
  const inner: ReadContext = {
    ...context,
    wants: (name) => wants(full(name)),
    note: note && ((name, value) => note(full(name), value)),
  };
  for await (const member of record.read(inner)) {
    const name = full(member.name);
    if (member.aliasOf !== undefined) yield aliasMember(name, full(member.aliasOf));
    else yield { ...member, name, partOf: member.partOf && full(member.partOf) };
  }
}

/** Where there are several records, their members' names start with 0, 1 and so on. */
export async function* recordMembers(file: Source, context: ReadContext): AsyncGenerator<Member> {
  for (let index = 0, start = 0; ; index++) {
    checkLimit(file.label, LIMITS.tensors, index);
    const label = index === 0 ? file.label : `save ${index + 1} in ${file.label}`;
    const record = await recordAt({ ...file, label }, start);
    start += record.length;
    const rest = slice(file, start);
    const more = startsRecord(rest);
    yield* more || index > 0 ? numbered(record, index, context) : record.read(context);
    if (!more) return yield* trailingBytes(rest, "", "what was saved", context);
  }
}
