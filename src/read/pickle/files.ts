/** The files that are built around a pickle: PyTorch checkpoints, zip and legacy, and plain pickles. */

import { release, retain, type Source, slice } from "../../bytes/source.js";
import { openMember, peekMember, type ZipMember } from "../../bytes/zip.js";
import { TORCH_PICKLE } from "../magic.js";
import { dotted, type Entry, type ReadContext, type SavedRecord } from "../reader.js";
import { skipOfZipMember } from "../zip-members.js";
import { pickledEntries } from "./entries.js";
import { unpickle } from "./machine.js";
import type { Pickled } from "./objects.js";
import type { PickleFile } from "./opener.js";
import { readLegacy } from "./storages.js";

/** What PyTorch keeps beside the pickles and their storages. `extra` holds the user's own files. */
const OWN_MEMBER =
  /^(\.?\w*(version|byteorder|alignment)$|\.data\/|code\/|traced_inputs|(bytecode|callstack_debug_map|mobile_debug_handles)\.pkl$)/;
/** TorchScript keeps frozen weights in a second pickle. */
const PICKLES = ["data", "constants"];

const LEGACY_MAGIC = 0x1950a86a20f9469cfc6cn;

/** Such a dump refers to the earlier ones' objects, and from protocol 4 on nothing marks it. */
const REUSED_PICKLER = "Did one Pickler write several dumps? Call its clear_memo() between them, or use pickle.dump.";

/** The members of a zip with a `data.pkl`, all under `name`. */
export async function* torchZipMembers(
  archive: Source,
  members: ZipMember[],
  name: string,
  context: ReadContext,
): AsyncGenerator<Entry> {
  const folder = members.find((member) => TORCH_PICKLE.test(member.name))?.name.replace(/data\.pkl$/, "") ?? "";
  const byName = new Map(members.map((member) => [member.name, member]));
  const others = new Set(members);
  const byteOrder = byName.get(`${folder}byteorder`);
  const bigEndian = byteOrder !== undefined && peekMember(archive, byteOrder).toString() === "big";
  for (const part of PICKLES) {
    const pickleMember = byName.get(`${folder}${part}.pkl`);
    if (!pickleMember) continue;
    others.delete(pickleMember);
    const prefix = `${folder}${part}/`;
    const sizes = new Map<string, number>();
    for (const member of members.filter((candidate) => candidate.name.startsWith(prefix))) {
      sizes.set(member.name.slice(prefix.length), member.size);
      others.delete(member);
    }
    const open = async (key: string): Promise<Source | undefined> => {
      const member = byName.get(prefix + key);
      return member && openMember(archive, member, context);
    };
    const source = { ...(await openMember(archive, pickleMember, context)), label: archive.label };
    try {
      const partName = part === "data" ? name : dotted(name, part);
      yield* pickledEntries(unpickle(source).root, partName, { source, context, storages: { open, sizes, bigEndian } });
    } finally {
      release(source);
    }
  }
  for (const member of others) {
    const path = member.name.startsWith(folder) ? member.name.slice(folder.length) : member.name;
    if (OWN_MEMBER.test(path)) continue;
    yield { name: dotted(name, path), skip: skipOfZipMember(archive, member, "file beside the checkpoint's own") };
  }
}

function recordOf(root: Pickled, source: Source, storages?: PickleFile["storages"]): SavedRecord {
  return { length: source.size, read: (context) => pickledEntries(root, "", { source, context, storages }) };
}

/** The plain pickle or the legacy checkpoint at the start of `source`. */
export function pickleRecord(source: Source, isFirst: boolean): SavedRecord {
  const first = unpickle(source, isFirst ? undefined : REUSED_PICKLER);
  if (first.root !== LEGACY_MAGIC) return recordOf(first.root, slice(source, 0, first.length));
  const { root, storages, length } = readLegacy(source);
  const sizes = new Map([...storages].map(([key, { size }]) => [key, size]));
  const open = async (key: string): Promise<Source | undefined> => {
    const storage = storages.get(key);
    if (storage) retain(storage);
    return storage;
  };
  return recordOf(root, slice(source, 0, length), { open, sizes, bigEndian: false });
}
