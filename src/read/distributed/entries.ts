/** Puts each tensor of a distributed checkpoint together from its chunks. */

import { memorySource, type Source } from "../../bytes/source.js";
import { listZip } from "../../bytes/zip.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { grouped, quoted, shapeText } from "../../support/text.js";
import type { Chunk } from "../../tensor/chunked.js";
import { findDtype } from "../../tensor/dtypes.js";
import { product, sameShape } from "../../tensor/shape.js";
import { Held } from "../held.js";
import { torchZipMembers } from "../pickle/files.js";
import type { Entry, ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { damagedCheckpoint, isLaterRank, type Listed, type Piece, readMetadata } from "./metadata.js";
import { Shards } from "./shards.js";
import { cutAxes, tiles } from "./tiling.js";

export { partsOf } from "./metadata.js";

type ListedTensor = Required<Listed>;

function checkTiling({ name, tensor: { shape }, pieces }: ListedTensor, label: string): void {
  for (const piece of pieces) checkLimit(label, LIMITS.shardedAxes, cutAxes(piece, shape));
  if (tiles(pieces, shape)) return;
  const held = sumOf(pieces, ({ sizes }) => product(sizes));
  const fault =
    held < product(shape)
      ? `hold only ${grouped(held)} of its ${grouped(product(shape))} values`
      : `overlap, or reach outside its shape ${shapeText(shape)}`;
  throw damagedCheckpoint(label, `the chunks of ${quoted(name)} ${fault}`);
}

class Assembly {
  /** The members that were given out. */
  readonly held = new Held();

  constructor(
    private readonly label: string,
    private readonly shards: Shards,
    private readonly context: ReadContext,
  ) {}

  /** A piece is what `torch.save` wrote of one chunk or one object. */
  private async *saved(name: string, { place }: Piece, context: ReadContext): AsyncGenerator<Entry> {
    const plain = this.shards.safetensorsChunk(name, place);
    if (plain) return yield plain;
    const archive = this.shards.bytesAt(name, place);
    yield* torchZipMembers(archive, await listZip(archive), name, context);
  }

  private async chunkEntries(name: string, piece: Piece): Promise<Entry[]> {
    const members: Entry[] = [];
    for await (const member of this.saved(name, piece, { ...this.context, wants: () => true }))
      members.push(this.held.keep(member));
    return members;
  }

  private async tensor({ name, tensor: { dtype: dtypeName, shape }, pieces }: ListedTensor): Promise<Entry[]> {
    const dtype = findDtype("name", dtypeName);
    const chunks: Chunk[] = [];
    const unreadAs = (reason: string): Entry[] => [{ name, skip: unread(reason, storedBytes(pieces)) }];
    if (!dtype) return unreadAs(dtypeName);
    for (const piece of pieces) {
      const members = await this.chunkEntries(name, piece);
      if (members.length === 0) throw damagedCheckpoint(this.label, `a chunk of ${quoted(name)} holds no tensor`);
      const [{ values, name: savedName }] = members;
      // A tensor subclass is saved as it is.
      if (members.length > 1 || savedName !== name || !values || values.encoding)
        return pieces.length === 1 ? members : unreadAs("tensor subclass, in several chunks");
      if (values.dtype !== dtype || !sameShape(values.shape, piece.sizes)) {
        throw damagedCheckpoint(
          this.label,
          `a chunk of ${quoted(name)} should be ${shapeText(piece.sizes)} of ${dtype.name}, and is ` +
            `${shapeText(values.shape)} of ${values.dtype.name}`,
        );
      }
      chunks.push({ offsets: piece.offsets, values });
    }
    if (chunks.length === 1) return [{ name, values: chunks[0].values }];
    if (chunks.length === 0) return [{ name, values: { dtype, shape, source: memorySource(name, new Uint8Array()) } }];
    return [{ name, values: { encoding: "chunked", dtype, shape, grid: shape, chunks } }];
  }

  async *entries(listed: Listed, wants = this.context.wants): AsyncGenerator<Entry> {
    const { name, tensor, pieces } = listed;
    const transform = pieces.flatMap(({ place }) => place.transforms)[0];
    if (transform !== undefined) yield { name, skip: unread(`compressed with ${transform}`, storedBytes(pieces)) };
    else if (!tensor) yield* this.saved(name, pieces[0], this.context);
    else if (!wants(name)) yield { name };
    else for (const member of await this.tensor({ ...listed, tensor })) yield { ...member, unordered: true };
  }

  /** Codes or scales, which are needed whatever the filters say. */
  async part(listed: Listed): Promise<Entry> {
    const members: Entry[] = [];
    for await (const member of this.entries(listed, () => true)) members.push(member);
    return members.length === 1 ? members[0] : { name: listed.name, skip: unread("tensor subclass") };
  }
}

function storedBytes(pieces: Piece[]): number {
  return sumOf(pieces, ({ place }) => place.length);
}

export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const { label } = source;
  if (isLaterRank(context.fileName)) {
    throw new InputError(
      `${label} is one rank's part of a distributed checkpoint, and an earlier rank's is missing.\nCopy the files of every rank into one folder.`,
    );
  }
  const { entries, places, repeated } = readMetadata(source, context);
  for (const { tensor, ...entry } of entries) if (tensor) checkTiling({ ...entry, tensor }, label);
  const shards = new Shards(label, places, context);
  const assembly = new Assembly(label, shards, context);
  const listed = entries.map((entry) => {
    const { dtype = "", shape = [] } = entry.tensor ?? {};
    return { name: entry.name, dtype: findDtype("name", dtype), shape, entry };
  });
  try {
    const tensors = listed.filter(({ entry }) => entry.tensor);
    const joined = await context.join({ tensors, open: ({ entry }) => assembly.part(entry) }, context);
    for (const tensor of listed) {
      yield* joined.get(tensor) ?? assembly.entries(tensor.entry);
      assembly.held.letGo();
    }
    for (const name of repeated) yield { name: `${name}#2`, skip: skip("copy", "saved by other ranks too") };
    yield* shards.leftOver;
  } finally {
    assembly.held.letGo();
  }
}
