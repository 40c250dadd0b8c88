/** The files that are built around a pickle: PyTorch checkpoints, zip and legacy, and plain pickles. */

import { release, retain, type Source } from "../../bytes/source.js";
import { openMember, peekMember, type ZipMember } from "../../bytes/zip.js";
import { type Member, type ReadContext, warnOfTrailingBytes } from "../reader.js";
import { isLegacyMagic, readLegacy } from "./legacy.js";
import { unpickle } from "./machine.js";
import { pickledMembers } from "./members.js";

/** `folder` is the archive's one top folder, with its slash. */
export async function* torchZipMembers(
  archive: Source,
  members: ZipMember[],
  folder: string,
  context: ReadContext,
): AsyncGenerator<Member> {
  const byName = new Map(members.map((member) => [member.name, member]));
  const byteOrder = byName.get(`${folder}byteorder`);
  const bigEndian = byteOrder !== undefined && peekMember(archive, byteOrder).toString() === "big";
  // TorchScript keeps frozen weights in a second pickle.
  for (const [part, name] of [
    ["data", ""],
    ["constants", "constants"],
  ]) {
    const pickleMember = byName.get(`${folder}${part}.pkl`);
    if (!pickleMember) continue;
    const open = async (key: string): Promise<Source | undefined> => {
      const member = byName.get(`${folder}${part}/${key}`);
      return member && openMember(archive, member, context);
    };
    const source = { ...(await openMember(archive, pickleMember, context)), label: archive.label };
    try {
      const { root } = unpickle(source);
      if (Array.isArray(root) && root.length === 0) continue;
      yield* pickledMembers(root, name, { source, context, storages: { open, bigEndian } });
    } finally {
      release(source);
    }
  }
}

export async function* pickleFileMembers(source: Source, context: ReadContext): AsyncGenerator<Member> {
  const first = unpickle(source);
  if (!isLegacyMagic(first)) {
    yield* pickledMembers(first.root, "", { source, context });
    return warnOfTrailingBytes(context, source.size - first.length, "its first pickle");
  }
  const { root, storages } = readLegacy(source);
  const open = async (key: string): Promise<Source | undefined> => {
    const storage = storages.get(key);
    if (storage) retain(storage);
    return storage;
  };
  yield* pickledMembers(root, "", { source, context, storages: { open, bigEndian: false } });
}
