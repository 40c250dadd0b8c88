/** Reads a strided tensor in logical order, in few reads and with a fixed amount of memory. */
import { checkingAfterwards } from "../bytes/descriptors.js";
import { CHUNK_BYTES, readInto, type Source } from "../bytes/source.js";
import { greatest, sumOf } from "../support/collections.js";
import { type Footprint, type Lines, linesFor } from "./lines.js";
import { product } from "./shape.js";
import { type Units, unitsOf } from "./units.js";

/** `from` is the axis's stride in the source and `to` its stride in the result, both in units. */
interface Axis {
  length: number;
  from: number;
  to: number;
}

/** Reading this many unwanted bytes costs about as much as one more system call. */
const CHEAP_GAP_BYTES = 8192;
/** Keeps slices whose length is a power of two from sharing their cache sets. */
const SKEW_BYTES = 64;
const SHORTEST_RUN = 8;
let scratch: Uint8Array | undefined;

function isWorthOneRead(extent: number, wanted: number): boolean {
  return extent <= 8 * wanted + CHEAP_GAP_BYTES;
}

function scatter(axes: Axis[], depth: number, read: Units, from: number, result: Units, to: number): void {
  const { length, from: fromStride, to: toStride } = axes[depth];
  if (depth === axes.length - 1) {
    for (let index = 0; index < length; index++) result[to + index * toStride] = read[from + index * fromStride];
    return;
  }
  for (let index = 0; index < length; index++) {
    scatter(axes, depth + 1, read, from + index * fromStride, result, to + index * toStride);
  }
}

class Gathering {
  private readonly bytes: Uint8Array;
  private readonly read: Units;
  private readonly result: Units;

  constructor(
    private readonly source: Source,
    private readonly unit: number,
    into: Uint8Array,
    private readonly lines: Lines | undefined,
  ) {
    scratch ??= new Uint8Array(CHUNK_BYTES);
    this.bytes = scratch;
    this.read = unitsOf(scratch, unit);
    this.result = unitsOf(into, unit);
  }

  /** Units `start` to `end` of an array are some whole slices, and perhaps part of one at each end. */
  copyRange([outer, ...inner]: Axis[], start: number, end: number, from: number, to: number): void {
    const copyPart = (index: number, partStart: number, partEnd: number): void => {
      const first = index * outer.to;
      this.copyRange(inner, partStart - first, partEnd - first, from + index * outer.from, to + first);
    };
    const firstWhole = Math.ceil(start / outer.to);
    const endWhole = Math.floor(end / outer.to);
    if (firstWhole > endWhole) {
      copyPart(endWhole, start, end);
      return;
    }
    if (start < firstWhole * outer.to) copyPart(firstWhole - 1, start, firstWhole * outer.to);
    if (firstWhole < endWhole) {
      const box = [{ ...outer, length: endWhole - firstWhole }, ...inner];
      const boxFrom = from + firstWhole * outer.from;
      const boxTo = to + firstWhole * outer.to;
      if (this.lines) this.copyFromLines(this.lines, box, boxFrom, boxTo);
      else this.copyBox(box, boxFrom, boxTo);
    }
    if (end > endWhole * outer.to) copyPart(endWhole, endWhole * outer.to, end);
  }

  private copyFromLines(lines: Lines, box: Axis[], from: number, to: number): void {
    const { unit, result } = this;
    const cached = unitsOf(lines.bytes, unit);
    const lineLength = lines.lineBytes / unit;
    const axes = box.filter(({ length }, index) => length > 1 || index === 0);
    let lineStart = -Infinity;
    let place = 0;
    const copy = (depth: number, position: number, target: number): void => {
      if (depth < axes.length) {
        const axis = axes[depth];
        for (let index = 0; index < axis.length; index++)
          copy(depth + 1, position + index * axis.from, target + index * axis.to);
        return;
      }
      if (position < lineStart || position >= lineStart + lineLength) {
        const line = Math.floor(position / lineLength);
        lineStart = line * lineLength;
        place = lines.placeOf(line) / unit;
      }
      result[target] = cached[place + position - lineStart];
    };
    copy(0, (this.source.offset - lines.file.offset) / unit + from, to);
  }

  /** Halves the box along its widest stride until it can be read at once, or its slices can be, side by side. */
  private copyBox(axes: Axis[], from: number, to: number): void {
    const { unit, source, bytes } = this;
    const widest = greatest(axes, (axis) => (axis.length > 1 ? axis.from : -1));
    const withWidest = (change: Partial<Axis>): Axis[] => axes.with(axes.indexOf(widest), { ...widest, ...change });
    const extent = unit * (1 + sumOf(axes, (axis) => (axis.length - 1) * axis.from));
    const wanted = unit * product(axes.map(({ length }) => length));
    const sliceExtent = extent - unit * (widest.length - 1) * widest.from;
    const areSlicesDense = isWorthOneRead(sliceExtent, wanted / widest.length);
    const areSlicesClose = unit * widest.from - sliceExtent <= CHEAP_GAP_BYTES;
    const isDense = isWorthOneRead(extent, wanted) || (areSlicesDense && areSlicesClose);
    if (isDense && extent <= CHUNK_BYTES) {
      readInto(source, from * unit, bytes.subarray(0, extent));
      this.scatterRead(axes, to);
      return;
    }
    const pitch = sliceExtent + SKEW_BYTES;
    if (!isDense && areSlicesDense && widest.length * pitch <= CHUNK_BYTES) {
      for (let index = 0; index < widest.length; index++) {
        readInto(
          source,
          (from + index * widest.from) * unit,
          bytes.subarray(index * pitch, index * pitch + sliceExtent),
        );
      }
      this.scatterRead(withWidest({ from: pitch / unit }), to);
      return;
    }
    const half = Math.floor(widest.length / 2);
    this.copyBox(withWidest({ length: half }), from, to);
    this.copyBox(withWidest({ length: widest.length - half }), from + half * widest.from, to + half * widest.to);
  }

  /** What was read is in the processor's cache and the result is not, so that is written in order, if it has any runs. */
  private scatterRead(axes: Axis[], to: number): void {
    const run = (axis: Axis): number => (axis.to === 1 && axis.length >= SHORTEST_RUN ? Infinity : axis.length);
    const longestInnermost = axes.toSorted((left, right) => run(left) - run(right));
    scatter(longestInnermost, 0, this.read, 0, this.result, to);
  }
}

function footprintOf(axes: Axis[], unit: number): Footprint {
  let runs = 1;
  let run = 1;
  let extent = 1;
  for (const { length, from } of axes.toSorted((left, right) => left.from - right.from)) {
    if (from <= run) run += (length - 1) * from;
    else runs *= length;
    extent += (length - 1) * from;
  }
  return { runs, runBytes: run * unit, extent: extent * unit };
}

/** Fills `into` with the bytes from `startByte` on that the tensor would have if it were contiguous. */
export function gather(
  source: Source,
  shape: readonly number[],
  strides: readonly number[],
  elementBytes: number,
  startByte: number,
  into: Uint8Array,
): void {
  // A wide element is an innermost axis of several units.
  const unit = [4, 2, 1].find((size) => [elementBytes, startByte, into.length].every((n) => n % size === 0)) ?? 1;
  const unitsPerElement = elementBytes / unit;
  const axes: Axis[] = [{ length: unitsPerElement, from: 1, to: 1 }];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    const to = axes[0].to * axes[0].length;
    if (shape[axis] > 1) axes.unshift({ length: shape[axis], from: strides[axis] * unitsPerElement, to });
  }
  const start = startByte / unit;
  const lines = linesFor(source, footprintOf(axes, unit), unit);
  const gathering = new Gathering(source, unit, into, lines);
  checkingAfterwards(() => gathering.copyRange(axes, start, start + into.length / unit, 0, -start));
}
