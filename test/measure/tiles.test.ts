import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fileWith, folderWith, npy, readJson } from "../support/files.js";
import { cli, expectStats, noise, refusal, scan } from "../support/product.js";
import { slowScaledStats } from "../support/slow-scales.js";

const KNOWN = Object.entries(readJson("fixtures/expected/tiles.json"));

test.each(KNOWN)("the ragged %s has NumPy's figures and values, in either storage order", async (name, expected) => {
  const output = join(folderWith({}), "out.raw");
  for (const entry of [name, `${name}-fortran`]) {
    const path = `fixtures/expected/tiles.npz::${entry}`;
    const { total } = await scan(path, { formats: Object.keys(expected) });
    for (const [id, { written, ...stats }] of Object.entries(expected)) {
      expectStats(total.casts[id], stats, 1e-5, id);
      await cli(["cast", path, "--to", id, "-o", output]);
      expect(createHash("sha256").update(readFileSync(output)).digest("hex").slice(0, 16), id).toBe(written);
    }
  }
});

test.each([
  [[7, 10_007], "int4:group-48,int8:group-5000,mxfp4,int8,int4:block-3,fp8-e4m3:block-4500"],
  [[3, 150, 161], "int8:block-128,int4:group-100,nvfp4"],
  [[2, 1500, 5, 5], "int4:block-2,int4:group-4097"],
])("tiles that a block cuts through keep one scale, on shape %j", async (shape, formats) => {
  const count = shape.reduce((left, right) => left * right);
  const data = noise(count, 1).map((value, index) => value * 2 ** (index % 11));
  const { total } = await scan({ name: "x", data, shape }, { formats });
  for (const id of formats.split(",")) expectStats(total.casts[id], slowScaledStats([...data], shape, id), 1e-4, id);
});

test("tiles larger than a span keep one scale, for any storage order and number of threads", async () => {
  // Every value that shares a scale with the one large value underflows.
  const rows = 2050;
  const columns = 2101;
  const formats = "int8:block-2049,int8:block-2000,int8:block-100,int8:group-2100";
  const reports = [];
  for (const fortran of [false, true]) {
    const data = new Float32Array(rows * columns).fill(1);
    data[fortran ? 5 * rows + 2020 : 2020 * columns + 5] = 1e6;
    const path = fileWith("x.npy", npy(data, [rows, columns], { fortran }));
    reports.push((await scan(path, { formats, threads: fortran ? 1 : 3 })).total.casts);
  }
  const sharing = Object.values(reports[0]).map(({ underflow }) => underflow + 1);
  expect(sharing).toEqual([2049 * 2049, 50 * 2000, 50 * 100, 2100]);
  expect(reports[1]).toEqual(reports[0]);
});

test("the integers fit within 2^-4 and 2^-2, and scales count as bits", async () => {
  const { json } = await cli(["formats", "int8:per-row", "INT4:group-32", "fp8-e4m3:block-4", "--json"]);
  expect(json.casts).toMatchObject([
    { id: "int8", bitsPerValue: 8, max: 127, unitRoundoff: 2 ** -4, scaledPer: "row" },
    { id: "int4:group-32", bitsPerValue: 4.5, max: 7, unitRoundoff: 2 ** -2, scaledPer: 32 },
    { id: "fp8-e4m3:block-4", bitsPerValue: 10, scaledPer: "4x4" },
  ]);
});

test.each([
  ["int4:group-0", "a whole number from 1"],
  ["int4:group", "such as group-128"],
  ["int4:group-32:block-8", "has both group-32 and block-8"],
  ["mxfp4:group-16", "Did you mean fp4-e2m1:group-16?"],
  ["int8", "depends on its neighbours"],
])("explain refuses %s", async (id, message) => {
  expect(await refusal(["explain", "1", "-f", id])).toContain(message);
});

test("a scaled cast does not keep Inf, and cast says what it wrote in its place", async () => {
  const path = fileWith("x.npy", npy(Float32Array.of(1, -Infinity)));
  expect((await cli([path, "-f", "fp8-e4m3:per-tensor"])).stdout).toMatch(/does not keep the Inf/);
  const output = join(folderWith({}), "out.raw");
  expect((await cli(["cast", path, "--to", "int8", "-o", output])).stderr).toMatch(/written\s+as\s+Inf/);
  expect(readFileSync(output).readFloatLE(4)).toBe(-Infinity);
});
