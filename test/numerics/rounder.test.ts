import { f16round } from "@petamoriken/float16";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { rounder } from "../../src/index.js";
import { parseCast } from "../../src/numerics/casts.js";
import { decode, encode } from "../../src/numerics/codes.js";
import { FORMATS } from "../../src/numerics/formats.js";
import { contentsOf } from "../support/files.js";
import { digestOf, RECORDED_CASTS } from "../support/h100-digest.js";

const fromBits = (bits) => new Float32Array(Uint32Array.of(bits).buffer)[0];
const probes = (await contentsOf("fixtures/expected/probes.npz")).tensors;

test("float64 is rounded once, and never through float32", () => {
  expect([2049.0000001, 65519.999].map(rounder("fp16"))).toEqual([2050, 65504]);
  expect(rounder("bf16")(257.000001)).toBe(258);
});

test("no bit is lost on the way into the subnormals", () => {
  const codes = [fromBits(0x33000000), fromBits(0x33000001), 3e-5, 6.102e-5]
    .map(rounder("fp16"))
    .map((value) => encode(value, parseCast("fp16").format));
  expect(codes).toEqual([0x0000, 0x0001, 0x01f7, 0x0400]);
});

test("FP16 overflows from 65520, not from its largest value", () => {
  expect([65505, 65519, 65520, -65520, 200000].map(rounder("fp16"))).toEqual([
    65504,
    65504,
    Infinity,
    -Infinity,
    Infinity,
  ]);
});

test("ties go to the even neighbour", () => {
  expect([257, 259].map(rounder("bf16"))).toEqual([256, 260]);
  expect([2049, 2051].map(rounder("fp16"))).toEqual([2048, 2052]);
});

test.each([
  ["tf32", [2048, 2052, 2050]],
  ["tf32:nearest-away", [2050, 2052, 2050]],
  ["tf32:toward-zero", [2048, 2050, 2048]],
])("%s rounds 2049, 2051 and 2049.5 to %j", (cast, results) => {
  expect([2049, 2051, 2049.5].map(rounder(cast))).toEqual(results);
});

test("E4M3 overflows to NaN, unless it saturates", () => {
  expect([460, 464, 470].map(rounder("fp8-e4m3"))).toEqual([448, 448, NaN]);
  expect([460, 464, 470, -Infinity].map(rounder("fp8-e4m3:saturate"))).toEqual([448, 448, 448, -448]);
});

test("toward zero clamps a finite overflow, and leaves Inf", () => {
  expect([1e9, Infinity].map(rounder("fp16:toward-zero"))).toEqual([65504, Infinity]);
});

test("ftz flushes what is subnormal after rounding, and keeps the sign", () => {
  expect([3e-5, -3e-5, 6.102e-5].map(rounder("fp16:ftz"))).toEqual([0, -0, 2 ** -14]);
});

test("a scaled cast has no scalar rounder", () => {
  expect(() => rounder("mxfp4")).toThrow(/scaled cast/);
});

test("FP16 and FP32 agree with other implementations on any float64", () => {
  const [half, single] = [rounder("half"), rounder("e8m23")];
  fc.assert(
    fc.property(
      fc.oneof(fc.double(), fc.double({ min: -70000, max: 70000 }), fc.double({ min: 1e-9, max: 1e-3 })),
      (x) => {
        expect([half(x), single(x)]).toEqual([f16round(x), Math.fround(x)]);
      },
    ),
    { numRuns: 5000 },
  );
});

test.each(Object.keys(probes))("%s agrees with NumPy and ml_dtypes at 0.49, 0.5 and 0.51 of a step", (name) => {
  const rows = probes[name].values;
  const column = (first) => rows.filter((_, index) => index % 3 === first);
  const [inputs, results, codes] = [0, 1, 2].map(column);
  expect(inputs.map(rounder(name))).toEqual(results);
  expect(codes.map((code) => decode(code, parseCast(name).format))).toEqual(results);
});

test.each(FORMATS.filter(({ storageBits }) => storageBits <= 16))(
  "every code of $name that is a number encodes back to itself",
  (format) => {
    const codes = [...Array(2 ** format.storageBits).keys()].filter((code) => !Number.isNaN(decode(code, format)));
    expect(codes.filter((code) => encode(decode(code, format), format) !== code)).toEqual([]);
    expect(codes.length).toBeGreaterThan(0.9 * 2 ** format.storageBits);
  },
);

describe.each(RECORDED_CASTS)("an H100's $instruction", ({ cast, digests }) => {
  const { minExponent, maxExponent, fractionBits } = parseCast(cast).format;
  const field = (exponent) => Math.max(exponent + 127, 0);
  // Where values start to survive, to be normal and to overflow, with both signs among them, and Inf.
  const blocks = [256 + field(minExponent - fractionBits - 1), field(minExponent - 1), 256 + field(maxExponent), 255];

  test("gives the same digests at the format's edges", () => {
    expect(blocks.map((block) => digestOf(rounder(cast), block))).toEqual(blocks.map((block) => digests[block]));
  });
});
