import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/numerics/random.js";
import { contentsOf, fileWith } from "../support/files.js";
import { refusal, scan } from "../support/product.js";

async function read(text, name = "x.json") {
  const { tensors, ...rest } = await contentsOf(fileWith(name, text));
  return {
    ...rest,
    tensors: Object.fromEntries(Object.entries(tensors).map(([key, { shape, values }]) => [key, [shape, values]])),
  };
}

test.each([
  [
    "nested arrays",
    "[[1, 2], [3, 4]]",
    {
      x: [
        [2, 2],
        [1, 2, 3, 4],
      ],
    },
  ],
  ["objects at any depth", '{"a": {"b": [1]}, "c": [{"d": [2]}]}', { "a.b": [[1], [1]], "c.0.d": [[1], [2]] }],
  [
    "a record",
    '{"data": [1, 2, 3, 4], "shape": [2, 2], "dtype": "float32"}',
    {
      x: [
        [2, 2],
        [1, 2, 3, 4],
      ],
    },
  ],
  [
    "a record with an open size",
    '{"w": {"shape": [-1, 1], "values": [1, 2]}}',
    {
      w: [
        [2, 1],
        [1, 2],
      ],
    },
  ],
  ["a record of one value", '{"w": {"shape": [], "data": 5}}', { w: [[], [5]] }],
  [
    "named records",
    '[{"name": "a", "dims": ["1"], "floatData": [1]}, {"name": "b", "dims": ["1"], "floatData": [2]}]',
    { a: [[1], [1]], b: [[1], [2]] },
  ],
  ["a stringified typed array", JSON.stringify({ w: Float32Array.of(1, 2) }), { w: [[2], [1, 2]] }],
  ["index keys out of order", '{"0": 5, "2": 7, "1": 6}', { x: [[3], [5, 6, 7]] }],
  [
    "arrays of differing shapes",
    "[[[1], [2]], [3], [4]]",
    {
      0: [
        [2, 1],
        [1, 2],
      ],
      1: [[1], [3]],
      2: [[1], [4]],
    },
  ],
  ["a number beside arrays", "[[1, 2], 3]", { 0: [[2], [1, 2]], 1: [[], [3]] }],
  [
    "metadata",
    '{"step": 3, "none": [], "in_shape": [null, 3], "kernelSize": [3, 3], "note": "x", "w": [1]}',
    { w: [[1], [1]] },
  ],
  ["a real tensor with a shape-like name", '{"shape": [0.5]}', { shape: [[1], [0.5]] }],
  [
    "lines of arrays",
    "[1, 2]\n\n[3, 4]\n",
    {
      x: [
        [2, 2],
        [1, 2, 3, 4],
      ],
    },
  ],
  ["a column of numbers", "1\r\n2\r\n", { x: [[2], [1, 2]] }],
  [
    "a key that means something to JavaScript",
    '{"__proto__": [1], "constructor": [2]}',
    Object.fromEntries([
      ["__proto__", [[1], [1]]],
      ["constructor", [[1], [2]]],
    ]),
  ],
])("%s", async (_, text, tensors) => {
  expect((await read(text)).tensors).toEqual(tensors);
});

const CLEAN = '{\n "é": [\n  [0.5, -2e-3],\n  [NaN, -Infinity]\n ]\n}\n';
const utf16 = (text) => Buffer.from(text, "utf16le");

test.each([
  ["a byte-order mark", `\ufeff${CLEAN}`],
  ["UTF-16", utf16(`\ufeff${CLEAN}`)],
  ["big-endian UTF-16", utf16(`\ufeff${CLEAN}`).swap16()],
  ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
  ["comments", `// saved by hand\n${CLEAN.replace("0.5,", "0.5 /* 1, ] */, // 2\n")}/**/`],
  ["trailing commas", CLEAN.replace("3]", "3,]").replace("y]", "y],").replace(" ]", " ],")],
  ["quoted numbers", CLEAN.replace(/0\.5|-2e-3|NaN|-Infinity/g, '"$&"')],
  ["hex floats", CLEAN.replace("0.5", "0x1p-1")],
  ["C's spellings", CLEAN.replace("0.5", "+.5").replace("NaN", "nan").replace("Infinity", "inf")],
  ["escapes in a key", CLEAN.replace("é", "\\u00e9")],
])("%s changes nothing", async (_, text) => {
  expect(await read(text)).toEqual({
    tensors: {
      é: [
        [2, 2],
        [0.5, -2e-3, NaN, -Infinity],
      ],
    },
    skipped: {},
    warnings: [],
  });
});

test.each([
  ["little-endian UTF-16 without a mark", utf16(CLEAN)],
  ["big-endian UTF-16 without a mark", utf16(CLEAN).swap16()],
  ["UTF-32", Buffer.from(Uint32Array.from(`\ufeff${CLEAN}`, (character) => character.codePointAt(0)).buffer)],
])("%s is refused, with its cause", async (_, text) => {
  await expect(read(text)).rejects.toThrow("UTF-16 without a byte-order mark, or UTF-32? Save it as UTF-8");
});

test("what cannot be known for sure is warned of", async () => {
  expect(await read("[1, null]")).toMatchObject({ tensors: { x: [[2], [1, NaN]] }, warnings: ["null-as-nan"] });
  expect(await read("[1e999]")).toMatchObject({ tensors: { x: [[1], [Infinity]] }, warnings: ["number-too-large"] });
  expect(await read('{"a": [1], "a": [2]}')).toMatchObject({
    tensors: { a: [[1], [1]], "a#2": [[1], [2]] },
    warnings: ["repeated-name"],
  });
});

test("what holds no floats is listed", async () => {
  const text =
    '{"w": [[1], null], "words": ["a", "b", "1"], "mask": [true], "ids": {"dtype": "int64", "shape": [1], "data": [1]}, "loss": {"5": 0.1}, "raw": {"rawData": "AA=="}}';
  expect(Object.keys((await read(text)).skipped)).toEqual(["w.1", "words", "mask", "ids", "loss", "raw.rawData"]);
});

test.each([
  ['{\n  "w": [1, 2 3]\n}', /line 2, column 14: expected "," or "\]", and found "3"/],
  ["[1, 2", /cut short at line 1, column 6/],
  ["[1,, 2]", /column 4: expected a value/],
  ["[1.2.3]", /found "1.2.3"/],
  ["{'w': [1]}", /double quotes/],
  ["[1, ..., 2]", /printed array/],
  ["[1] 2", /end of the line/],
  ['{"w": [1, "1,5"]}', /"w" .* has "1,5" among its numbers, at line 1, column 11/],
  ['{"shape": [2, 2], "data": [1, 2, 3]}', /3 values, and its shape \(2, 2\) needs 4/],
  ["[".repeat(129), /limit of 128 levels of nesting/],
  [`${"[".repeat(65)}1${"]".repeat(65)}`, /limit of 64 axes/],
])("%j is refused", async (text, message) => {
  expect(await refusal([fileWith("x.json", text)])).toMatch(message);
});

test("a faulty member matters only if it is selected", async () => {
  expect((await scan(fileWith("x.json", '{"layer": ["conv", 3], "w": [1]}'), { exclude: "layer" })).total.count).toBe(
    1,
  );
});

test("every decimal is the float64 that Number gives, across the reader's windows", async () => {
  const random = seededRandom(1);
  const digits = (most) =>
    Array.from({ length: 1 + Math.floor(random() * most) }, () => Math.floor(random() * 10)).join("");
  const doubles = fc.sample(fc.double({ noNaN: true, noDefaultInfinity: true }), 10_000);
  const texts = [
    ...[
      "9007199254740993",
      "900719925474099.3e1",
      "1.00000000000000011102230246251565404236316680908203125",
      "-0.0",
      "5e-324",
      "2.2250738585072011e-308",
      "1E+2",
      "1.",
    ],
    ...doubles.map(String),
    ...Array.from({ length: 30_000 }, () => String(Math.fround((random() - 0.5) * 2 ** (-30 * random())))),
    ...Array.from({ length: 30_000 }, () => `${digits(17)}.${digits(24)}e-${digits(2)}`),
    // Odd integers just past 2^53 lie exactly between two doubles.
    ...Array.from({ length: 2000 }, () => `9.1${digits(1).padEnd(13, digits(1))}1e15`),
  ];
  const [, values] = (await read(`[${texts.join(", ")}]`)).tensors.x;
  expect(texts.filter((text, index) => !Object.is(Number(text), values[index]))).toEqual([]);
});
