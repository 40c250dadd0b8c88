import { readdirSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { scan } from "../../src/index.js";
import { fileWith, folderWith } from "../support/files.js";
import { mutate, seedFiles } from "../support/mutation.js";
import { refusal } from "../support/product.js";
import { npyHeader, safetensorsHeader } from "../support/writers.js";

const latin1 = (text) => Buffer.from(text, "latin1");
const fixture = (name) => readFileSync(`fixtures/${name}`);
const header = (shape) => npyHeader(`{'descr': '<f4', 'fortran_order': False, 'shape': (${shape})}`);
const entry = (name, shape, offsets) => `"${name}":{"dtype":"F32","shape":[${shape}],"data_offsets":[${offsets}]}`;
const A = entry("a", 1, "0,4");
const withData = (entries, bytes) => Buffer.concat([safetensorsHeader(`{${entries}}`), Buffer.alloc(bytes)]);

/** The legacy checkpoint of one view (offset 1, size 3, stride 2 in a storage of 6), with other sizes. */
function viewWith(layout) {
  const text = fixture("inputs/views-legacy.pt").toString("latin1");
  expect(text).toMatch(/QK.K.\x85q.K.\x85/s);
  return latin1(text.replace(/QK.K.\x85(q.)K.\x85/s, `Q${layout}`));
}

function flipped(bytes, position) {
  return bytes.map((byte, index) => (index === position ? byte ^ 0x10 : byte));
}

test.each([
  [
    "an NPY that is cut short",
    () => Buffer.concat([header("4096, 4096"), Buffer.alloc(100)]),
    /shape \(4096, 4096\) of float32 needs 67,108,864 bytes, and 100 follow/,
  ],
  ["a negative size", () => header("-1,"), /shape is not a tuple of sizes/],
  ["65 axes", () => header("1,".repeat(65)), /limit of 64 axes/],
  ["a huge NPY header", () => latin1("\x93NUMPY\x02\0\x01\0\x10\0{}"), /limit of 1,048,576 bytes in an NPY header/],
  ["a huge safetensors header", () => latin1('\x01\xe1\xf5\x05\0\0\0\0{"a"'), /limit of 100,000,000 bytes/],
  ["a safetensors file that is cut short", () => withData(entry("a", 2, "0,8"), 4), /cut short: "a" ends at byte 8/],
  ["a shape that differs from its bytes", () => withData(entry("a", 3, "0,8"), 8), /needs 12 bytes/],
  ["overlapping tensors", () => withData([entry("a", 2, "0,8"), entry("b", 1, "4,8")], 8), /"b" overlaps/],
  ["a repeated tensor", () => withData([entry("a", 1, "0,4"), entry("a", 1, "0,4")], 4), /names a tensor twice/],
  [
    "a tensor that is repeated before the last",
    () => withData([A, A, entry("b", 1, "4,8")], 8),
    /names a tensor twice/,
  ],
  ["a comma after the last tensor", () => withData(`${A},`, 4), /not a JSON object/],
  ["a tensor without a comma before it", () => withData(`"b":{}${A},"c":{}`, 4), /not a JSON object/],
  ["an offset with a leading zero", () => withData([entry("b", 1, "04,8"), A], 8), /not a JSON object/],
  [
    "400,001 tensors",
    () =>
      withData(
        Array.from({ length: 400_002 }, (_, index) => `"${index}":0`),
        0,
      ),
    /limit of 400,000 tensors/,
  ],
  ["a zip that is cut short", () => fixture("inputs/stored.npz").subarray(0, 900), /cut short/],
  ["a corrupt small member", () => flipped(fixture("inputs/deflated.npz"), 100), /"a.npy" in .* is corrupt/],
  ["a corrupt large member", () => flipped(fixture("samples/neural-field/activation-grads.npz"), 60_000), /is corrupt/],
  ["gzip that is cut short", () => gzipSync(fixture("grads.npy")).subarray(0, 100_000), /cut short/],
  [
    "a legacy checkpoint that is cut short",
    () => fixture("inputs/tied-legacy.pt").subarray(0, -4),
    /cut short: storage/,
  ],
  ["a view past its storage", () => viewWith("K\x02K\x03\x85$1K\x02\x85"), /"strided" reaches past its storage/],
  [
    "a view that repeats absurdly",
    () => viewWith("K\x00\x8a\x06\0\0\0\0\0\x01\x85$1K\x00\x85"),
    /repeats its data absurdly/,
  ],
  ["a pickle nested too deep", () => latin1(`\x80\x02${"]".repeat(300)}${"a".repeat(299)}.`), /limit of 128 levels/],
  [
    "a pickle of too many operations",
    () => Buffer.concat([latin1("\x80\x02"), Buffer.alloc(50_000_002, "N0")]),
    /limit of 50,000,000 pickle operations/,
  ],
  [
    "a list that doubles 60 times",
    () => latin1(`\x80\x02]q\0G\x3f\xf8\0\0\0\0\0\0a${"](h\0h\0eq\0".repeat(60)}.`),
    /over the limit/,
  ],
  ["a list that holds itself", () => latin1("\x80\x02]q\0h\0a."), /no floating-point values/],
])("%s is refused", async (_, make, message) => {
  expect(await refusal([fileWith("input", make())])).toMatch(message);
});

test("a safetensors header gives the same tensors however it is spelled", async () => {
  const names = ["a", 'say "b"', "é", "d\\", "e"];
  const members = names.map((name, index) => [
    name,
    { dtype: "F32", shape: [1], data_offsets: [4 * index, 4 * index + 4] },
  ]);
  const lookalike = ["__metadata__", { inner: members[0][1], text: `{${A},"` }];
  const fields = Object.fromEntries(members.toSpliced(2, 0, lookalike));
  const data = Buffer.from(Float32Array.of(1, 2, 3, 4, 5).buffer);
  for (const text of [JSON.stringify(fields), JSON.stringify(fields, null, 1)]) {
    const { tensors } = await scan(fileWith("x.safetensors", Buffer.concat([safetensorsHeader(text), data])));
    expect(tensors.map(({ name, maxAbs }) => [name, maxAbs])).toEqual(names.map((name, index) => [name, index + 1]));
  }
});

test("a tuple that doubles is walked once, and refused when its names pass the limit", async () => {
  const doubling = (times) =>
    fileWith("x.pkl", latin1(`\x80\x02]G\x3f\xf8\0\0\0\0\0\0a${"q\0h\0\x86".repeat(times)}.`));
  expect(await scan(doubling(10))).toMatchObject({ total: { count: 1 }, skipped: { length: 1023 } });
  expect(await refusal([doubling(100)])).toContain("limit of 400,000 tensors");
});

test.each([
  [["--shape", "5,6"], /has 54 bytes, and shape \(5, 6\) of float16 needs 60/],
  [["--offset", "1"], /not a whole number of float16 values/],
  [["--offset", "99"], /past the end/],
])("a raw dump with %j is refused", async (flags, message) => {
  expect(await refusal(["fixtures/inputs/dump.bin", "--dtype", "fp16", ...flags])).toMatch(message);
});

test("every mutated file ends in a report or an input error, and no file stays open", async () => {
  const openFiles = () => (process.platform === "linux" ? readdirSync("/proc/self/fd").length : 0);
  const folder = folderWith();
  const seeds = seedFiles();
  await scan("fixtures/inputs/deflated.npz");
  // The HDF5 library's thread stays, with its event loop's descriptors.
  await scan("fixtures/containers/model.keras");
  const before = openFiles();
  const outcomes = { report: 0, refused: 0 };
  for (let index = 0; index < 3000; index++) outcomes[await mutate(scan, seeds, index, folder)]++;
  expect(Math.min(outcomes.report, outcomes.refused)).toBeGreaterThan(300);
  expect(openFiles()).toBeLessThanOrEqual(before);
});
