/** Puts each tensor of a distributed checkpoint together from its chunks. */

import { memorySource, type Source } from "../../bytes/source.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { grouped, quoted, shapeText } from "../../support/text.js";
import type { Chunk } from "../../tensor/chunked.js";
import { findDtype } from "../../tensor/dtypes.js";
import { product, sameShape } from "../../tensor/shape.js";
import { Held } from "../held.js";
import type { Entries, Entry, ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { damagedCheckpoint, isLaterRank, type Listed, Metadata } from "./metadata.js";
import { GATHER_HINT, Shards } from "./shards.js";
import { cutAxes, tiles } from "./tiling.js";

export { partsOf } from "./metadata.js";

function checkTiling({ name, tensor, pieces }: Listed, label: string): void {
  if (!tensor) return;
  const { shape } = tensor;
  for (const piece of pieces) checkLimit(label, LIMITS.shardedAxes, cutAxes(piece, shape));
  if (tiles(pieces, shape)) return;
  const held = sumOf(pieces, ({ sizes }) => product(sizes));
  const fault =
    held < product(shape)
      ? `hold only ${grouped(held)} of its ${grouped(product(shape))} values`
      : `overlap, or reach outside its shape ${shapeText(shape)}`;
  throw damagedCheckpoint(label, `the chunks of ${quoted(name)} ${fault}`);
}

function unreadEntry({ name, pieces }: Listed, reason: string): Entry {
  return {
    name,
    skip: unread(
      reason,
      sumOf(pieces, ({ place }) => place.length),
    ),
  };
}

export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const { label } = source;
  if (isLaterRank(context.fileName)) {
    const fact = `${label} is one rank's part of a distributed checkpoint, and an earlier rank's is missing.`;
    throw new InputError(`${fact}\n${GATHER_HINT}`);
  }
  const { entries, places, repeated } = new Metadata(source, context);
  for (const entry of entries.values()) checkTiling(entry, label);
  const shards = new Shards(label, places, context);
  const unfiltered = { ...context, wants: () => true };
  /** The chunks of the entry whose turn it is. */
  const held = new Held();

  async function assemble(listed: Listed, dtypeName: string, shape: number[]): Promise<Entry[]> {
    const { name, pieces } = listed;
    const dtype = findDtype("name", dtypeName);
    if (!dtype) return [unreadEntry(listed, dtypeName)];
    const chunks: Chunk[] = [];
    for (const { offsets, sizes, place } of pieces) {
      const saved: Entry[] = [];
      for await (const entry of shards.entriesAt(name, place, unfiltered)) saved.push(held.keep(entry));
      if (saved.length === 0) throw damagedCheckpoint(label, `a chunk of ${quoted(name)} holds no tensor`);
      const [{ values, name: savedName }] = saved;
      // A tensor subclass is saved as it is.
      if (saved.length > 1 || savedName !== name || !values || values.encoding)
        return pieces.length === 1 ? saved : [unreadEntry(listed, "tensor subclass, in several chunks")];
      if (values.dtype !== dtype || !sameShape(values.shape, sizes)) {
        const should = `a chunk of ${quoted(name)} should be ${shapeText(sizes)} of ${dtype.name}`;
        throw damagedCheckpoint(label, `${should}, and is ${shapeText(values.shape)} of ${values.dtype.name}`);
      }
      chunks.push({ offsets, values });
    }
    if (chunks.length === 1) return [{ name, values: chunks[0].values }];
    if (chunks.length === 0) return [{ name, values: { dtype, shape, source: memorySource(name, new Uint8Array()) } }];
    return [{ name, values: { encoding: "chunked", dtype, shape, grid: shape, chunks } }];
  }

  async function entriesOf(listed: Listed, wants: ReadContext["wants"]): Promise<Entries> {
    const { name, tensor, pieces } = listed;
    const transform = pieces.find(({ place }) => place.transform !== undefined)?.place.transform;
    if (transform !== undefined) return [unreadEntry(listed, `compressed with ${transform}`)];
    if (!tensor) return shards.entriesAt(name, pieces[0].place, context);
    if (!wants(name)) return [{ name }];
    return (await assemble(listed, tensor.dtype, tensor.shape)).map((entry) => ({ ...entry, unordered: true }));
  }

  /** Codes or scales, which are needed whatever the filters say. */
  async function open({ listed }: (typeof all)[number]): Promise<Entry> {
    const parts: Entry[] = [];
    for await (const entry of await entriesOf(listed, unfiltered.wants)) parts.push(entry);
    return parts.length === 1 ? parts[0] : { name: listed.name, skip: unread("tensor subclass") };
  }

  const all = [...entries.values()].map((listed) => {
    const { dtype = "", shape = [] } = listed.tensor ?? {};
    return { name: listed.name, dtype: findDtype("name", dtype), shape, listed };
  });
  try {
    const joined = await context.join({ tensors: all.filter(({ listed }) => listed.tensor), open }, context);
    for (const tensor of all) {
      yield* joined.get(tensor) ?? (await entriesOf(tensor.listed, context.wants));
      held.letGo();
    }
    for (const name of repeated) yield { name: `${name}#2`, skip: skip("copy", "saved by other ranks too") };
    yield* shards.leftOver;
  } finally {
    held.letGo();
  }
}
