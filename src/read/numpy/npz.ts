/** NumPy's NPZ: a zip of NPY files. */

import { availableParallelism } from "node:os";
import { release, type Source } from "../../bytes/source.js";
import { openMember, peekMember, type ZipMember } from "../../bytes/zip.js";
import { isNpy } from "../magic.js";
import type { Entry, ReadContext } from "../reader.js";
import { skipOfZipMember } from "../zip-members.js";
import * as npy from "./npy.js";

/** Inflating is many times slower than measuring, so several members are inflated at once, on Node's four threads. */
const MOST_OPEN_MEMBERS = 4;

/** A failure is held as data, so that it is raised in its member's turn. */
type Opened = Entry & { source?: Source; failure?: unknown };

async function open(archive: Source, member: ZipMember, context: ReadContext): Promise<Opened> {
  const name = member.name.replace(/\.npy$/, "");
  try {
    if (name === member.name && !isNpy(peekMember(archive, member)))
      return { name, skip: skipOfZipMember(archive, member, "not an NPY array") };
    // An unwanted name can still hold wanted ones, if it is a pickled dict.
    if (!context.wants(name) && !peekMember(archive, member).includes("|O")) return { name };
    return { name, source: await openMember(archive, member, context) };
  } catch (failure) {
    return { name, failure };
  }
}

export async function* npzEntries(archive: Source, members: ZipMember[], context: ReadContext): AsyncGenerator<Entry> {
  const width = Math.min(availableParallelism(), MOST_OPEN_MEMBERS);
  const opening: Promise<Opened>[] = [];
  try {
    for (let turn = 0; turn < members.length; turn++) {
      const coming = members.slice(turn + opening.length, turn + width);
      opening.push(...coming.map((member) => open(archive, member, context)));
      const { source, failure, ...member } = await opening[0];
      if (failure) throw failure;
      yield* source ? npy.read(source, context, member.name) : [member];
      if (source) release(source);
      opening.shift();
    }
  } finally {
    for (const { source } of await Promise.all(opening)) if (source) release(source);
  }
}
