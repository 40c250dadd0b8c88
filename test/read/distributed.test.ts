import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tiles } from "../../src/read/distributed/tiling.js";
import { contentsOf, folderWith, safetensors } from "../support/files.js";
import { cli, refusal, scan } from "../support/product.js";

const FOLDER = "fixtures/pickled";

/** A copy of a checkpoint, as `run/step-1`. Each change is given a file's bytes as text, and null removes the file. */
function copyOf(name, changes = {}) {
  const folder = `${folderWith()}/step-1`;
  cpSync(`${FOLDER}/${name}`, folder, { recursive: true });
  for (const [file, change] of Object.entries(changes)) {
    if (change === null) rmSync(`${folder}/${file}`);
    else writeFileSync(`${folder}/${file}`, change(readFileSync(`${folder}/${file}`, "latin1")), "latin1");
  }
  return folder;
}

test("26 tensors from two ranks fail the gate on the one value of 1e6, at its place in the whole tensor", async () => {
  const { status, json } = await cli([`${FOLDER}/distributed`, "-f", "fp16", "--max-overflow", "0", "--json"]);
  expect(status).toBe(1);
  expect(json.tensors).toHaveLength(26);
  expect(json.gate.violations).toMatchObject([{ name: "model.columns" }]);
  expect((await cli([`${FOLDER}/distributed`, "-f", "fp16"])).stdout.replace(/\s+/g, " ")).toContain(
    "1000000 at [1, 4]",
  );
});

test.each([
  ["distributed-small", ["", "/..", "/.metadata", "/__1_0.distcp", "/*.distcp"]],
  ["distributed-by-rank", ["", "/__0.metadata", "/__1.metadata", "/__1_0.distcp", "/*"]],
])("any name for %s gives all of it, once", async (name, paths) => {
  const folder = copyOf(name);
  for (const path of paths) {
    const { total, skipped } = await scan(folder + path);
    expect([path, total.count, skipped.filter(({ code }) => code !== "copy")]).toEqual([path, 16, []]);
  }
});

test("cast writes whole tensors, and may not replace a shard", async () => {
  const folder = copyOf("distributed-small");
  const output = `${folder}/../whole.safetensors`;
  expect((await cli(["cast", folder, "--to", "fp32", "-o", output])).status).toBe(0);
  expect((await contentsOf(output)).tensors).toEqual((await contentsOf(folder)).tensors);
});

test("updates finds Adam's state and its settings under the parameter's name", async () => {
  const { status, json, stderr } = await cli(["updates", `${FOLDER}/distributed-adam`, "--json"]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(json.tensors).toMatchObject([{ name: "model.weight", count: 12 }]);
});

test("updates pairs a DTensor with its state", async () => {
  expect((await cli(["updates", `${FOLDER}/dtensor.pt`, "--json"])).json.tensors).toMatchObject([
    { name: "model.weight" },
  ]);
});

test.each([
  ["a missing shard", { "__1_0.distcp": null }, /"__1_0.distcp", which .* names, is missing/],
  ["missing metadata", { ".metadata": null }, /the .metadata file that describes it is missing/],
  ["a cut shard", { "__1_0.distcp": (text) => text.slice(0, -1) }, /__1_0.distcp is cut short: its last chunk/],
  ["cut metadata", { ".metadata": (text) => text.slice(0, 500) }, /.metadata is cut short/],
  ["emptied metadata", { ".metadata": () => "" }, /.metadata is empty/],
  ["a shard outside its folder", { ".metadata": (text) => text.replace("__1_0", "../_0") }, /outside its own folder/],
  ["a larger size", { ".metadata": (text) => text.replace("K\x03K\x05", "K\x04K\x05") }, /only 15 of its 20 values/],
  ["a smaller size", { ".metadata": (text) => text.replace("K\x03K\x05", "K\x03K\x04") }, /reach outside its shape/],
  ["another dtype", { ".metadata": (text) => text.replace("float32", "float64") }, /of float64, and is .* of float32/],
])("a checkpoint with %s is refused", async (_, changes, message) => {
  expect(await refusal([copyOf("distributed-small", changes)])).toMatch(message);
});

test("a checkpoint that lacks one rank's metadata is refused", async () => {
  expect(await refusal([copyOf("distributed-by-rank", { "__1.metadata": null })])).toContain("only 9 of its 15");
  expect(await refusal([copyOf("distributed-by-rank", { "__0.metadata": null })])).toContain("is missing");
});

test("what the metadata does not name is unread", async () => {
  const folder = copyOf("distributed-small", { "__0_0.distcp": (text) => `${text}more` });
  cpSync(`${folder}/__0_0.distcp`, `${folder}/__2_0.distcp`);
  expect((await scan(folder)).skipped).toMatchObject([
    { name: "__0_0.distcp.trailing-bytes", code: "unread", bytes: 4 },
    { name: "__2_0.distcp", code: "unread", bytes: readFileSync(`${folder}/__2_0.distcp`).length },
  ]);
});

test("the empty shard of a rank with nothing to save is no fault", async () => {
  const folder = copyOf("distributed-small");
  writeFileSync(`${folder}/__2_0.distcp`, "");
  writeFileSync(`${folder}/__3_0.distcp`, safetensors({}));
  expect((await scan(folder)).skipped).toMatchObject([{ code: "other-file" }, { code: "other-file" }]);
});

test("boxes are said to tile a grid just when they cover each place once", () => {
  const range = fc.constantFrom([0, 3], [0, 1], [1, 2], [0, 2], [2, 1], [1, 1], [2, 2]);
  const box = fc.tuple(range, range).map((ranges) => ({
    offsets: ranges.map(([offset]) => offset),
    sizes: ranges.map(([, size]) => size),
  }));
  let tilings = 0;
  const property = fc.property(fc.array(box, { maxLength: 4 }), (boxes) => {
    const cover = Array(16).fill(0);
    for (const { offsets, sizes } of boxes)
      for (let row = 0; row < sizes[0]; row++)
        for (let column = 0; column < sizes[1]; column++) cover[4 * (offsets[0] + row) + offsets[1] + column]++;
    const expected = cover.join("") === "1110111011100000";
    tilings += Number(expected);
    return tiles(boxes, [3, 3]) === expected;
  });
  fc.assert(property, { numRuns: 10_000 });
  expect(tilings).toBeGreaterThan(10);
});
