import { expect, test } from "vitest";
import { parseCast, parseCasts } from "../../src/numerics/casts.js";
import { parseNumber } from "../../src/numerics/literals.js";
import { parseScale, parseShape, parseShare } from "../../src/options/quantities.js";
import { globMatcher } from "../../src/support/name-globs.js";
import { percent } from "../../src/support/text.js";

test.each([
  ["HALF", "fp16", 16],
  ["float8_e4m3fn:per-row:ftz:saturate:toward-zero", "fp8-e4m3:toward-zero:saturate:ftz:per-row", 8],
  ["tf32:nearest-even", "tf32", 32],
  ["E8M12", "e8m12", 21],
  ["mxfp4:round-up", "mxfp4:round-up", 4.25],
  ["nvfp4", "nvfp4", 4.5],
])("%s has the id %s and %d bits", (text, id, bitsPerValue) => {
  expect(parseCast(text)).toMatchObject({ id, bitsPerValue });
});

test("a cast's own rounding wins over the default, and a repeated cast counts once", () => {
  const casts = parseCasts("half,fp16,bf16:nearest-even", { rounding: "toward-zero", ftz: true });
  expect(casts.map(({ id }) => id)).toEqual(["fp16:toward-zero:ftz", "bf16:ftz"]);
});

test.each([
  ["fp17", /Did you mean fp16/],
  ["e9m2", /2 to 8 exponent bits/],
  ["fp16:fzt", /Did you mean ftz/],
  ["fp16:nearest-away:toward-zero", /Choose one/],
  ["fp16:round-up", /MX/],
  ["mxfp4:per-row", /own block scales/],
])("%s is refused", (text, message) => {
  expect(() => parseCast(text)).toThrow(message);
});

test("numbers are read as C and Python write them", () => {
  const texts = [
    "-1e-8",
    ".5",
    "0x1p-32",
    "-0x1.8p1",
    "0x1.fffffffffffff8p0",
    "0x1p-1074",
    "2^-24",
    "2**10",
    "-inf",
    "NaN",
    "1,5",
    "",
  ];
  expect(texts.map(parseNumber)).toEqual([
    -1e-8,
    0.5,
    2 ** -32,
    -3,
    2,
    5e-324,
    2 ** -24,
    1024,
    -Infinity,
    NaN,
    undefined,
    undefined,
  ]);
});

test("a percentage is exactly the share that it spells", () => {
  expect(["0", "0.07%", "0.005", "100%", 0.25].map((text) => parseShare(text, "x"))).toEqual([
    0,
    7 / 10000,
    0.005,
    1,
    0.25,
  ]);
});

test.each(["1", "5", "-1%", "101%", "lots"])("the share %s is refused", (text) => {
  expect(() => parseShare(text, "--budget")).toThrow(/^--budget/);
});

test.each(["0", "-2", "inf", "2^300"])("the scale %s is refused", (text) => {
  expect(() => parseScale(text, "--scale")).toThrow(/^--scale must be/);
});

test("a shape may be typed in several ways", () => {
  expect(["2,3", "2x3", "(2, 3)", "(6,)"].map((text) => parseShape(text, "x"))).toEqual([[2, 3], [2, 3], [2, 3], [6]]);
});

test("only nothing is 0%, and only everything 100%", () => {
  expect([0, 1e-9, 0.00034, 0.122, 0.99999, 1].map(percent)).toEqual([
    "0%",
    "<0.001%",
    "0.034%",
    "12.2%",
    ">99.9%",
    "100%",
  ]);
});

test.each([
  ["*.weight", "encoder/layer.0.weight", true],
  ["enc*", "encoder/a/../b", true],
  ["*", ".hidden", true],
  ["layer.?.{q,k}", "layer.3.k", true],
  ["layer.?", "layer.10", false],
  ["w[0]", "w[0]", true],
  ["a.b", "a_b", false],
])("the glob %s on %s gives %s", async (glob, name, matches) => {
  expect((await globMatcher(glob))(name)).toBe(matches);
});
