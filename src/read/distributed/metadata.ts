/** A distributed checkpoint's `.metadata`: its entries, and the place of each of their chunks. */

import { damaged, type Source } from "../../bytes/source.js";
import type { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, quoted } from "../../support/text.js";
import { isSize, product, sameShape } from "../../tensor/shape.js";
import { unpickle } from "../pickle/machine.js";
import { lastPart, lookUp, nameOf, type Pickled, PyObject, sequenceOf, sizesOf, textOf } from "../pickle/objects.js";
import type { Parts, Siblings } from "../reader.js";
import { METADATA_NAMES, RANK_METADATA } from "./file-names.js";

/** Where one `torch.save` of a chunk or of a Python object lies. */
export interface Place {
  shard: string;
  offset: number;
  length: number;
  /** What it was passed through, such as `stream.zstd`. */
  transform?: string;
}

interface Piece {
  offsets: number[];
  sizes: number[];
  place: Place;
}

export interface Listed {
  name: string;
  /** Absent for a Python object, which is one piece. */
  tensor?: { dtype: string; shape: number[] };
  pieces: Piece[];
}

export function damagedCheckpoint(label: string, why: string): InputError {
  return damaged(label, "distributed checkpoint", why);
}

function field(object: Pickled | undefined, name: string): Pickled | undefined {
  return object instanceof PyObject ? lookUp(object.state, name) : undefined;
}

function* pairsOf(dict: Pickled | undefined, label: string): Generator<[key: Pickled, value: Pickled]> {
  if (!(dict instanceof PyObject)) throw damagedCheckpoint(label, "it does not list its tensors and their places");
  const { pairs = [] } = dict;
  for (let index = 0; index < pairs.length; index += 2) yield [pairs[index], pairs[index + 1]];
}

function axesOf(value: Pickled | undefined, label: string): number[] | undefined {
  checkLimit(label, LIMITS.axes, sequenceOf(value)?.length ?? 0);
  return sizesOf(value);
}

function keyOf(name: string, offsets: number[]): string {
  return `${offsets}/${name}`;
}

function placesOf(root: Pickled, label: string): Map<string, Place> {
  const places = new Map<string, Place>();
  for (const [index, info] of pairsOf(field(root, "storage_data"), label)) {
    const name = textOf(field(index, "fqn"));
    const shard = textOf(field(info, "relative_path"));
    const offset = field(info, "offset");
    const length = field(info, "length");
    if (name === undefined || !shard || !isSize(offset) || !isSize(length))
      throw damagedCheckpoint(label, "a chunk has no name, file, offset or length");
    const [descriptor] = sequenceOf(field(info, "transform_descriptors")) ?? [];
    const transform = descriptor === undefined ? undefined : (textOf(descriptor) ?? "unknown");
    places.set(keyOf(name, axesOf(field(index, "offset"), label) ?? []), { shard, offset, length, transform });
  }
  return places;
}

/** Its properties are a tuple that starts with the dtype. Before PyTorch 2.0 they were a dict. */
function dtypeOf(description: Pickled): string | undefined {
  const properties = field(description, "properties");
  const state = properties instanceof PyObject ? properties.state : undefined;
  return nameOf(Array.isArray(state) ? state[0] : lookUp(state, "dtype"));
}

/** Takes each place that it uses out of `places`, so that none serves twice. */
function entryOf(name: string, description: Pickled, places: Map<string, Place>, label: string): Listed {
  const piece = (offsets: number[], sizes: number[]): Piece => {
    const place = places.get(keyOf(name, offsets));
    if (!place)
      throw damagedCheckpoint(label, `no shard holds the chunk of ${quoted(name)} at [${offsets.join(", ")}]`);
    places.delete(keyOf(name, offsets));
    return { offsets, sizes, place };
  };
  if (description instanceof PyObject && lastPart(description.type) === "BytesStorageMetadata")
    return { name, pieces: [piece([], [])] };
  const dtype = dtypeOf(description);
  const shape = axesOf(field(description, "size"), label);
  const chunks = sequenceOf(field(description, "chunks"));
  if (!dtype || !shape || !chunks) throw damagedCheckpoint(label, `${quoted(name)} has no dtype, size or chunks`);
  checkLimit(label, LIMITS.shardChunks, chunks.length);
  const pieces = chunks.flatMap((chunk) => {
    const offsets = axesOf(field(chunk, "offsets"), label);
    const sizes = axesOf(field(chunk, "sizes"), label);
    if (offsets?.length !== shape.length || sizes?.length !== shape.length)
      throw damagedCheckpoint(label, `a chunk of ${quoted(name)} does not have its axes`);
    if (product(sizes) > 0) return piece(offsets, sizes);
    // A rank gets an empty chunk when there are more ranks than rows.
    places.delete(keyOf(name, offsets));
    return [];
  });
  return { name, tensor: { dtype, shape }, pieces };
}

export class Metadata {
  readonly entries = new Map<string, Listed>();
  /** All that the ranks wrote, with the copies and the empty chunks that no entry needs. */
  readonly places: Place[] = [];
  /** The tensors that more than one rank saved. */
  readonly repeated = new Set<string>();
  /** The metadata files of the later ranks. */
  readonly rankFiles: string[] = [];
  private readonly taken = new Set<string>();

  constructor(source: Source, { fileName, openSibling }: Siblings) {
    this.add(source);
    while (RANK_METADATA.test(fileName)) {
      const rankFile = `__${this.rankFiles.length + 1}.metadata`;
      const sibling = openSibling(rankFile);
      if (!sibling) break;
      this.add(sibling);
      this.rankFiles.push(rankFile);
    }
  }

  private add(source: Source): void {
    const { label } = source;
    const { root, length } = unpickle(source);
    if (length < source.size)
      throw damagedCheckpoint(label, `${counted(source.size - length, "byte")} follow its pickle`);
    const places = placesOf(root, label);
    for (const place of places.values()) this.places.push(place);
    for (const [key, description] of pairsOf(field(root, "state_dict_metadata"), label)) {
      this.merge(entryOf(textOf(key) ?? "", description, places, label), label);
      checkLimit(label, LIMITS.tensors, this.entries.size);
    }
    const [orphan] = places.keys();
    if (orphan !== undefined)
      throw damagedCheckpoint(label, `a chunk of ${quoted(orphan.replace(/^.*?\//, ""))} belongs to no tensor`);
  }

  private merge({ name, tensor, pieces }: Listed, label: string): void {
    const entry = this.entries.get(name) ?? { name, tensor, pieces: [] };
    this.entries.set(name, entry);
    if (entry.tensor?.dtype !== tensor?.dtype || !sameShape(entry.tensor?.shape ?? [], tensor?.shape ?? []))
      throw damagedCheckpoint(label, `the ranks disagree on the dtype or the size of ${quoted(name)}`);
    for (const piece of pieces) {
      const key = keyOf(name, piece.offsets);
      if (!this.taken.has(key)) entry.pieces.push(piece);
      else if (tensor) this.repeated.add(name);
      this.taken.add(key);
    }
  }
}

export function isLaterRank(fileName: string): boolean {
  return RANK_METADATA.test(fileName) && !METADATA_NAMES.includes(fileName);
}

export function partsOf(source: Source, siblings: Siblings): Parts | undefined {
  if (isLaterRank(siblings.fileName)) return undefined;
  const { places, rankFiles } = new Metadata(source, siblings);
  return { others: [...new Set(places.map(({ shard }) => shard)), ...rankFiles] };
}
