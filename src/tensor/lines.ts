/**
 * A cache for views that take a few bytes from each row of their storage, such as its columns. Each row costs a system
 * call, and the bytes around the wanted ones come nearly free and are what the next view will want.
 */
import { fileUnder, readInto, type Source, slice } from "../bytes/source.js";

/** For each thread. Only the part that is used takes memory. */
const CACHE_BYTES = 2 ** 25;
/** A longer line takes longer to copy than the call does, and a shorter one serves too few views to pay. */
const LINE_BYTES = { most: 4096, least: 256 };
/** A view that takes more of its storage than this is read well enough as it is. */
const DENSEST_SHARE = 1 / 8;

let memory: Uint8Array | undefined;
let current: Lines | undefined;

export class Lines {
  /** Where each line that has been read lies in `bytes`, by its number. */
  private readonly places = new Map<number, number>();

  constructor(
    readonly key: string,
    /** The whole file, from the first byte at which the view's units are aligned. */
    readonly file: Source,
    readonly lineBytes: number,
    readonly bytes: Uint8Array,
  ) {}

  /** Where the line lies in `bytes`, until the next call. */
  placeOf(line: number): number {
    const { places, lineBytes, file } = this;
    const known = places.get(line);
    if (known !== undefined) return known;
    if (places.size * lineBytes === CACHE_BYTES) places.clear();
    const place = places.size * lineBytes;
    const start = line * lineBytes;
    readInto(file, start, this.bytes.subarray(place, place + Math.min(lineBytes, file.size - start)));
    places.set(line, place);
    return place;
  }
}

/** A view as so many runs of neighbouring bytes, which lie within `extent` bytes. */
export interface Footprint {
  runs: number;
  runBytes: number;
  extent: number;
}

/** The longest line with which all of the view fits. A run may straddle two lines, but few do. */
function lineBytesFor({ runs, runBytes, extent }: Footprint): number | undefined {
  if (runs * runBytes > DENSEST_SHARE * extent) return undefined;
  for (let bytes = LINE_BYTES.most; bytes >= Math.max(LINE_BYTES.least, 2 * runBytes); bytes /= 2) {
    if (Math.min(extent + 2 * bytes, runs * (bytes + runBytes)) <= CACHE_BYTES) return bytes;
  }
  return undefined;
}

/** Undefined for a view that the cache would not help. */
export function linesFor(source: Source, footprint: Footprint, unit: number): Lines | undefined {
  const lineBytes = lineBytesFor(footprint);
  const under = fileUnder(source);
  if (!lineBytes || !under) return undefined;
  const phase = source.offset % unit;
  const key = `${under.id}:${phase}:${lineBytes}`;
  memory ??= new Uint8Array(CACHE_BYTES);
  if (current?.key !== key) current = new Lines(key, slice(under.file, phase), lineBytes, memory);
  return current;
}
