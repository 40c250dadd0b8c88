import { expect, test } from "vitest";
import { cli, refusal } from "../support/product.js";

test("formats gives the limits that the specifications do", async () => {
  const { casts } = (await cli(["formats", "--json"])).json;
  expect(Object.fromEntries(casts.map((cast) => [cast.id, cast]))).toMatchObject({
    fp16: {
      max: 65504,
      minNormal: 2 ** -14,
      minSubnormal: 2 ** -24,
      overflowEdge: 65520,
      underflowEdge: 2 ** -25,
      unitRoundoff: 2 ** -11,
    },
    "fp8-e4m3": { max: 448, hasInf: false, hasNaN: true },
    "fp8-e4m3fnuz": { max: 240, minSubnormal: 2 ** -10 },
    "fp6-e3m2": { max: 28, hasNaN: false },
    nvfp4: { max: 6, scaledPer: 16 },
  });
});

test("a bare e4m3 is warned of", async () => {
  expect((await cli(["formats", "e4m3"])).stderr).toMatch(/stops at 240.*fp8-e4m3/);
  expect((await cli(["formats", "e5m2"])).stderr).toBe("");
});

test("explain gives result, bits, neighbours and error, and takes negative numbers in any spelling", async () => {
  const { values } = (await cli(["explain", "2049", "-0x1p-25", "-f", "fp16,tf32", "-inf", "-1", "2^-24", "--json"]))
    .json;
  expect(values.map(({ casts }) => casts.fp16)).toMatchObject([
    {
      result: 2048,
      outcome: "rounded",
      bits: "0 11010 0000000000",
      hex: "0x6800",
      below: 2048,
      above: 2050,
      error: 1 / 2049,
    },
    { outcome: "underflow", hex: "0x8000", error: 1 },
    { result: "-Infinity", hex: "0xfc00", below: null, above: -65504 },
    { outcome: "exact", below: -1 - 2 ** -10, above: -1 + 2 ** -11 },
    { outcome: "subnormal", hex: "0x0001", below: 0, above: 2 ** -23 },
  ]);
  expect(values[3].casts.tf32.hex).toBe("0xbf800000");
});

test("explain refuses what is no number, and a scaled cast", async () => {
  expect(await refusal(["explain", "1,5"])).toContain('"1,5" is not a number');
  expect(await refusal(["explain", "1", "-f", "mxfp4"])).toContain("fp4-e2m1");
});

test("explain does not pass off a number beyond float64 as zero or Inf", async () => {
  for (const text of ["1e-400", "0x1p-2000", "2^-2000", "1e400"])
    expect(await refusal(["explain", text])).toContain("beyond the range");
  expect((await cli(["explain", "0e-400", "-0.0", "0x0p1", "inf"])).status).toBe(0);
});
