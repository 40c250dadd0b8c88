import { appendFileSync, readSync } from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { openRegular } from "../../src/bytes/files.js";
import { release, slice } from "../../src/bytes/source.js";
import { gather } from "../../src/tensor/gather.js";
import { fileWith } from "../support/files.js";
import { noise } from "../support/product.js";

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, readSync: vi.fn(fs.readSync) };
});

function opened(bytes) {
  const source = openRegular(fileWith("storage", bytes));
  onTestFinished(() => release(source));
  return source;
}

test("the columns of a storage together read it about once", () => {
  const rows = 64;
  const columns = 2048;
  const storage = noise(rows * columns, 1);
  const source = opened(storage);
  readSync.mockClear();
  const column = new Float32Array(rows);
  for (let index = columns - 1; index >= 0; index--) {
    gather(slice(source, 4 * index), [rows], [columns], 4, 0, new Uint8Array(column.buffer));
    expect(column.every((value, row) => value === storage[row * columns + index])).toBe(true);
  }
  expect(readSync.mock.calls.length).toBeLessThanOrEqual(storage.byteLength / 4096);
});

test("any range of a sparse view is right, in whichever file and at whatever alignment", () => {
  const files = [1, 2].map((seed) => Buffer.from(noise(2 ** 17, 1, seed).buffer));
  const sources = files.map(opened);
  const upTo = (max) => fc.integer({ min: 1, max });
  const view = fc.record({
    file: fc.nat(1),
    size: fc.constantFrom(1, 2, 4, 8),
    shape: fc.tuple(upTo(9), upTo(5), upTo(3)),
    strides: fc.tuple(fc.nat(5000), fc.nat(300), fc.nat(2)),
    gap: fc.nat(9),
    skipped: fc.nat(200),
  });
  const isRight = ({ file, size, shape, strides, gap, skipped }) => {
    const places = shape.reduce(
      (outer, length, axis) =>
        outer.flatMap((at) => Array.from({ length }, (_, index) => at + index * strides[axis] * size)),
      [0],
    );
    // Near the file's end, where the last line is short.
    const offset = files[file].length - Math.max(...places) - size - gap;
    const whole = Buffer.concat(places.map((at) => files[file].subarray(offset + at, offset + at + size)));
    const start = (skipped % places.length) * size;
    const into = new Uint8Array(whole.length - start);
    gather(slice(sources[file], offset), shape, strides, size, start, into);
    return whole.subarray(start).equals(into);
  };
  fc.assert(fc.property(view, isRight), { numRuns: 500 });
});

test.each([
  [
    [17, 20_000],
    [1, 17],
  ],
  [
    [17, 100, 200],
    [1, 17, 1700],
  ],
])("one slice of a transposed %j, whose columns are short, takes no read for each value", (shape, strides) => {
  const storage = new Uint32Array(17 * 20_000).map((_, index) => index);
  const source = opened(storage);
  const into = new Uint32Array(20_000);
  readSync.mockClear();
  gather(source, shape, strides, 4, into.byteLength, new Uint8Array(into.buffer));
  expect(readSync.mock.calls.length).toBeLessThanOrEqual(storage.byteLength / 4096);
  expect(into.toSorted()).toEqual(storage.filter((value) => value % 17 === 1));
});

test("any rows of a transposed tensor with long columns are right", () => {
  const rows = 6001;
  const columns = 701;
  const storage = new Uint32Array(rows * columns).map((_, index) => index);
  const source = opened(storage);
  const range = fc.tuple(fc.nat(5000 * columns), fc.integer({ min: 1, max: 700 * columns }));
  const isRight = ([start, count]) => {
    const into = new Uint32Array(count);
    gather(source, [rows, columns], [1, rows], 4, 4 * start, new Uint8Array(into.buffer));
    return into.every((value, at) => value === ((start + at) % columns) * rows + Math.floor((start + at) / columns));
  };
  fc.assert(fc.property(range, isRight), { numRuns: 20 });
});

test.each([16, 2 ** 18])("a gather of %i bytes notices that its file has changed", (bytes) => {
  const path = fileWith("storage", new Uint8Array(2 ** 20));
  const source = openRegular(path);
  onTestFinished(() => release(source));
  appendFileSync(path, "more");
  expect(() => gather(source, [512, 512], [1, 512], 4, 0, new Uint8Array(bytes))).toThrow(/changed while it was/);
});
