/** The files that hold a distributed checkpoint's chunks. */

import { checkReaches, type Source, slice } from "../../bytes/source.js";
import { listZip } from "../../bytes/zip.js";
import { groupBy } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";
import { headOf, isSafetensors } from "../magic.js";
import { trailingBytes } from "../other-data.js";
import { torchZipMembers } from "../pickle/files.js";
import type { Entry, ReadContext } from "../reader.js";
import { contentsOf, plainEntry, type StoredTensor } from "../safetensors.js";
import { skip, unread } from "../skips.js";
import { METADATA_NAMES } from "./file-names.js";
import { damagedCheckpoint, type Place } from "./metadata.js";

export const GATHER_HINT = "Copy the files of every rank into one folder.";

interface Shard {
  source: Source;
  /** With `SerializationFormat.SAFETENSORS`, a shard ends in one such file, where all of its tensors are said to lie. */
  safetensors?: { offset: number; tensors: Map<string, StoredTensor> };
}

/** What a rank with no tensors to save writes for them: nothing, or a safetensors file without any. */
function holdsNothing(source: Source): boolean {
  return source.size === 0 || (isSafetensors(headOf(source)) && contentsOf(source).tensors.length === 0);
}

/** A shard that no metadata has claimed: it is left from an earlier save into the same folder, or its metadata is gone. */
export function strayShard(source: Source, { fileName: name, openSibling }: ReadContext): Entry[] {
  if (!METADATA_NAMES.some(openSibling)) {
    throw new InputError(
      `${source.label} is a shard of a distributed checkpoint, and the .metadata file that describes it is missing.\n` +
        'It is written last, so the save may not have finished. It is also hidden, so "cp *" leaves it behind.',
    );
  }
  if (holdsNothing(source)) return [{ name, skip: skip("other-file", "empty shard") }];
  return [{ name, skip: unread("shard that the metadata does not name", source.size) }];
}

export class Shards {
  /** Stands for the bytes that no chunk takes. */
  readonly leftOver: Entry[] = [];
  private readonly shards = new Map<string, Shard>();

  /** Opens every shard, and checks that it holds all that it should. */
  constructor(
    private readonly label: string,
    places: Place[],
    private readonly context: ReadContext,
  ) {
    for (const [name, own] of groupBy(places, ({ shard }) => shard)) {
      const source = context.openSibling(name);
      if (!source) throw new InputError(`the shard ${quoted(name)}, which ${label} names, is missing.\n${GATHER_HINT}`);
      own.sort((left, right) => left.offset - right.offset);
      const { offset } = own[own.length - 1];
      if (isSafetensors(headOf(source, offset))) {
        const tensors = new Map(contentsOf(slice(source, offset)).tensors.map((tensor) => [tensor.name, tensor]));
        this.shards.set(name, { source, safetensors: { offset, tensors } });
        const whole = { offset, length: source.size - offset };
        this.account(name, source, [...own.filter((place) => place.offset < offset), whole]);
      } else {
        this.shards.set(name, { source });
        this.account(name, source, own);
      }
    }
  }

  private account(name: string, source: Source, places: Pick<Place, "offset" | "length">[]): void {
    let position = 0;
    let gaps = 0;
    for (const { offset, length } of places) {
      if (offset < position) throw damagedCheckpoint(this.label, `two chunks overlap in ${quoted(name)}`);
      gaps += offset - position;
      position = offset + length;
    }
    checkReaches(source, position, "its last chunk");
    if (gaps > 0) this.leftOver.push({ name, skip: unread("bytes that the metadata does not name", gaps) });
    const rest = slice(source, position);
    if (!holdsNothing(rest))
      this.leftOver.push(...trailingBytes(rest, name, `the chunks of ${quoted(name)}`, this.context));
  }

  /** A place holds what `torch.save` wrote of one chunk or one object, unless it is in safetensors. */
  async *entriesAt(name: string, { shard, offset, length }: Place, context: ReadContext): AsyncGenerator<Entry> {
    const { source, safetensors } = this.shards.get(shard) as Shard;
    if (safetensors?.offset === offset) {
      const tensor = safetensors.tensors.get(name);
      if (!tensor) throw damagedCheckpoint(this.label, `${quoted(shard)} does not hold ${quoted(name)}`);
      return yield plainEntry(tensor);
    }
    const archive = { ...slice(source, offset, length), label: `${quoted(name)} in ${source.label}` };
    yield* torchZipMembers(archive, await listZip(archive), name, context);
  }
}
