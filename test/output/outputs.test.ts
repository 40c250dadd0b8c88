import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { fileWith, folderWith, safetensors } from "../support/files.js";
import { HOSTILE_NAMES, hostileFile } from "../support/hostile.js";
import { cli, refusal, scanVectors } from "../support/product.js";

async function written(extension, ...words) {
  const path = `${folderWith()}/out${extension}`;
  await cli([...words, "-o", path]);
  return readFileSync(path, "utf8");
}

test("the JSON file is what --json prints: one tensor to a line, and the same bytes each time", async () => {
  const text = await written(".json", hostileFile());
  expect(text.split("\n").filter((line) => line.includes('"histogram"'))).toHaveLength(HOSTILE_NAMES.length + 1);
  expect(JSON.parse(text).tensors.map(({ name }) => name)).toEqual(HOSTILE_NAMES);
  expect(await written(".json", "fixtures/grads.npy")).toBe((await cli(["fixtures/grads.npy", "--json"])).stdout);
});

test.each([".json", ".html", ".md", ".xml", ".csv"])(
  "no control character of a name reaches a %s file",
  async (extension) => {
    expect((await written(extension, hostileFile(), "--check")).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  },
);

test("a run's CSV has each row's step last, and a lone file's leaves that empty", async () => {
  const folder = folderWith({ "step10/g.json": "[1]", "step20/g.json": "[2]" });
  const lastColumn = async (...inputs) =>
    (await written(".csv", ...inputs, "-f", "fp16"))
      .trimEnd()
      .split("\n")
      .map((line) => line.split(",").at(-1));
  expect(await lastColumn(folder)).toEqual(["step", "10", "20"]);
  expect(await lastColumn(`${folder}/step10/g.json`)).toEqual(["step", ""]);
});

test("CSV has a row for each tensor and cast, and no cell that a spreadsheet would run", async () => {
  const [heading, ...rows] = (await written(".csv", hostileFile()))
    .trimEnd()
    .split("\n")
    .map((line) => [...line.matchAll(/(?:^|,)("(?:[^"]|"")*"|[^,]*)/g)].map(([, cell]) => cell));
  expect(rows).toHaveLength(3 * HOSTILE_NAMES.length);
  expect(rows.filter((row) => row.length !== heading.length || row.some((cell) => /^"?[=+@-]/.test(cell)))).toEqual([]);
  expect(Object.fromEntries(heading.map((column, index) => [column, rows[0][index]]))).toMatchObject({
    cast: "fp16",
    verdict: "overflow",
    overflow: "1",
    l2Error: "",
    maxAbs: "70000",
  });
});

test("JUnit has a test for each tensor and cast, which fails only by the gate", async () => {
  const path = fileWith("m.safetensors", safetensors({ fine: [1], "a<b": [70000], broken: [NaN] }));
  const text = await written(".xml", path, "-f", "fp16,bf16", "--check");
  expect(text).toContain('<testsuites name="precision-scan" tests="7" failures="2" errors="0" skipped="0">');
  expect(text).toMatch(/name="a&lt;b">\n\s+<failure type="check" message="check failed: the verdict is overflow/);
  expect(await written(".xml", path)).toContain('tests="9" failures="0"');
});

test("Markdown opens with a failed gate and the answer, and no name makes markup, a cell, a link or a mention", async () => {
  const text = await written(".md", hostileFile(), "-f", "fp16", "--check");
  expect(text.split("\n\n")[1]).toMatch(/^\*\*Gate failed/);
  expect(text.split("\n\n")[3]).toMatch(/^\*\*FP16 overflows/);
  expect(text).not.toMatch(/<\w|(?<!\\)\[|@team|https:\/\/|(?<!\\)`/);
  const cellCounts = text
    .split("\n")
    .filter((line) => line.startsWith("|"))
    .map((line) => line.split(/(?<!\\)\|/).length - 2);
  expect(new Set(cellCounts)).toEqual(new Set([8, 4]));
});

test("Markdown stays short enough for a comment, however many tensors fail", async () => {
  const output = `${folderWith()}/out.md`;
  await scanVectors(
    Object.fromEntries(Array.from({ length: 3000 }, (_, index) => [`${"layer.".repeat(99)}${index}`, [70000]])),
    { output, check: true },
  );
  expect(readFileSync(output, "utf8").length).toBeLessThan(6000);
});

test("Markdown says that the JSON report has more only when it left a table out", async () => {
  const formats = "fp16,fp4,fp8-e4m3,fp8-e5m2,e3m2,e2m3,e3m3,e3m4";
  expect(await written(".md", "fixtures/grads.npy", "-f", formats)).not.toContain("The JSON report has more");
});

test("every output is written, also when the gate fails", async () => {
  const folder = folderWith();
  const names = ["r.csv", "r.html", "r.json", "r.md", "r.xml"];
  expect(
    (await cli(["fixtures/grads.npy", "--check", ...names.flatMap((name) => ["-o", `${folder}/${name}`])])).status,
  ).toBe(1);
  expect(readdirSync(folder)).toEqual(names);
});

test("a scan that cannot run leaves the old report, and nothing else", async () => {
  const folder = folderWith({ "r.json": "old", "bad.npy": "\x93NUMPY" });
  await refusal(["fixtures/grads.npy", `${folder}/bad.npy`, "-o", `${folder}/r.json`, "-o", `${folder}/r.md`]);
  expect([readdirSync(folder), readFileSync(`${folder}/r.json`, "utf8")]).toEqual([["bad.npy", "r.json"], "old"]);
});

test("an output is checked before the scan, and never replaces an input", async () => {
  const folder = folderWith({ "x.json": "[1, oops", "sub.json/a": "" });
  symlinkSync(`${folder}/x.json`, `${folder}/link.json`);
  const refusalFor = (name) => refusal([`${folder}/x.json`, "-o", `${folder}/${name}`]);
  expect(await refusalFor("link.json")).toContain("also an input");
  expect(await refusalFor("none/r.json")).toContain("there is no folder");
  expect(await refusalFor("sub.json")).toContain("it is a folder");
  expect(await refusalFor("r.pdf")).toContain(".json, .html, .md, .xml and .csv");
});
