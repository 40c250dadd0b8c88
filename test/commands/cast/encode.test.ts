import { expect, test } from "vitest";
import { bytesOf, memorySource } from "../../../src/bytes/source.js";
import { chunksOf } from "../../../src/commands/cast/encode.js";
import { measureAtOnce } from "../../../src/measure/tensor.js";
import { Threads } from "../../../src/measure/threads/threads.js";
import { parseCasts } from "../../../src/numerics/casts.js";
import { BFLOAT16 } from "../../../src/tensor/dtypes.js";

const [ROWS, COLUMNS] = [2100, 1024];

/** Each value's bits are the number of its row. */
function transposed(rows, columns) {
  const data = new Uint16Array(rows * columns).map((_, index) => index % rows);
  return { dtype: BFLOAT16, shape: [rows, columns], strides: [1, rows], source: memorySource("x", bytesOf(data)) };
}

test("a transposed tensor is written as stored, though another is gathered between its chunks", async () => {
  const other = transposed(7, 100_000);
  const chunks = [];
  for await (const chunk of chunksOf({ source: { values: transposed(ROWS, COLUMNS) } }, new Threads(1))) {
    if (chunks.length === 0) measureAtOnce(other, { casts: parseCasts("nvfp4"), scale: 1 });
    chunks.push(Buffer.from(chunk));
  }
  const expected = new Uint16Array(ROWS * COLUMNS).map((_, index) => index / COLUMNS);
  expect(chunks.length).toBeGreaterThan(1);
  expect(Buffer.concat(chunks).equals(bytesOf(expected))).toBe(true);
});
