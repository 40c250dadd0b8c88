import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesOf, memorySource } from "../../src/bytes/source.js";
import { FLOAT32 } from "../../src/tensor/dtypes.js";
import { readNumbers } from "../../src/tensor/values.js";

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const axis = fc.integer({ min: 1, max: 5 }).chain((size) => fc.tuple(fc.constant(size), fc.nat(size)));

test("any range of a tensor that is cut on every axis reads in logical order", () => {
  const property = fc.property(fc.tuple(axis, axis, axis), fc.nat(), fc.nat(), (axes, from, length) => {
    const shape = axes.map(([size]) => size);
    const chunks = range(0, 8).map((corner) => {
      const [a, b, c] = axes.map(([size, cut], index) => (corner & (1 << index) ? range(cut, size) : range(0, cut)));
      const data = Float32Array.from(
        a.flatMap((i) => b.flatMap((j) => c.map((k) => (i * shape[1] + j) * shape[2] + k))),
      );
      const values = {
        dtype: FLOAT32,
        shape: [a.length, b.length, c.length],
        source: memorySource("x", bytesOf(data)),
      };
      return { offsets: [a[0], b[0], c[0]], values };
    });
    const count = shape[0] * shape[1] * shape[2];
    const start = from % count;
    const into = new Float64Array(1 + (length % (count - start)));
    readNumbers({ encoding: "chunked", dtype: FLOAT32, shape, grid: shape, chunks }, start, into);
    expect([...into]).toEqual(range(start, start + into.length));
  });
  fc.assert(property);
});
