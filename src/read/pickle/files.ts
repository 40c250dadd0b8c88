/** The files that are built around a pickle: PyTorch checkpoints, zip and legacy, and plain pickles. */

import { release, retain, type Source, slice } from "../../bytes/source.js";
import { openMember, peekMember, type ZipMember } from "../../bytes/zip.js";
import { TORCH_PICKLE } from "../magic.js";
import { dotted, type Entry, type ReadContext, type SavedRecord } from "../reader.js";
import { skipOfZipMember } from "../zip-members.js";
import { pickledEntries } from "./entries.js";
import { unpickle } from "./machine.js";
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
    const storages: PickleFile["storages"] = new Map();
    for (const member of members.filter((candidate) => candidate.name.startsWith(prefix))) {
      const open = (): Promise<Source> => openMember(archive, member, context);
      storages.set(member.name.slice(prefix.length), { size: member.size, open });
      others.delete(member);
    }
    const source = { ...(await openMember(archive, pickleMember, context)), label: archive.label };
    try {
      const partName = part === "data" ? name : dotted(name, part);
      yield* pickledEntries(unpickle(source).root, partName, { source, context, storages, bigEndian });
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

/** The plain pickle or the legacy checkpoint that `rest` starts with. */
export function pickleRecord(rest: Source, isFirst: boolean): SavedRecord {
  const first = unpickle(rest, isFirst ? undefined : REUSED_PICKLER);
  const legacy = first.root === LEGACY_MAGIC ? readLegacy(rest) : undefined;
  const { root, length } = legacy ?? first;
  const source = slice(rest, 0, length);
  const storages: PickleFile["storages"] = legacy && new Map();
  for (const [key, bytes] of legacy?.storages ?? [])
    storages?.set(key, { size: bytes.size, open: () => retain(bytes) });
  return { length, read: (context) => pickledEntries(root, "", { source, context, storages }) };
}
