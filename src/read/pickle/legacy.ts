/** PyTorch's format before 1.6: five pickles in a row, and then each storage's count and bytes. */

import { checkReaches, readUpTo, type Source, slice } from "../../bytes/source.js";
import { quoted } from "../../support/text.js";
import { type Pickle, unpickle } from "./machine.js";
import { damagedPickle, type Pickled, sequenceOf } from "./objects.js";
import { storageElementBytes, storageKeyText } from "./payload.js";
import { type StorageId, storageId } from "./torch-tensor.js";

const MAGIC = 0x1950a86a20f9469cfc6cn;
const COUNT_BYTES = 8;

export function isLegacyMagic({ root }: Pickle): boolean {
  return root === MAGIC;
}

export function readLegacy(source: Source): { root: Pickled; storages: Map<string, Source>; length: number } {
  const { label } = source;
  let position = 0;
  // The magic, the version, the system, what was saved, and the keys of the storages in their order.
  const [, , , { root, persistentIds }, keys] = Array.from({ length: 5 }, () => {
    const pickle = unpickle(slice(source, position));
    position += pickle.length;
    return pickle;
  });
  const ids = new Map<string | undefined, StorageId>(
    persistentIds.map((id) => storageId(id, label)).map((id) => [id.key, id]),
  );
  const storages = new Map<string, Source>();
  for (const key of sequenceOf(keys.root) ?? []) {
    const id = ids.get(storageKeyText(key));
    if (!id) throw damagedPickle(label, "it lists a storage that no tensor uses");
    const count = readUpTo(source, position, COUNT_BYTES);
    const size = storageElementBytes(id.type);
    const bytes = count.length === COUNT_BYTES ? Number(count.readBigUInt64LE()) * size : 0;
    position += COUNT_BYTES;
    checkReaches(source, position + bytes, `storage ${quoted(id.key)}`);
    storages.set(id.key, slice(source, position, bytes));
    position += bytes;
  }
  return { root, storages, length: position };
}
