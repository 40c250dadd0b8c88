import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fileWith, safetensors } from "../support/files.js";
import { cli } from "../support/product.js";

const NAMES = [
  "::error::x",
  "  ::add-mask::x",
  "\u00a0::error::x",
  "a ##[error]x",
  "##vso[task.complete]",
  `w ${"::error::x ".repeat(12)}`,
  ":".repeat(150),
];
/** As the runners of GitHub and Azure read a log. */
const commandsIn = (log) =>
  log.split("\n").filter((line) => line.trimStart().startsWith("::") || /##(vso)?\[/.test(line));
const hostile = () => fileWith("m.safetensors", safetensors(Object.fromEntries(NAMES.map((name) => [name, [1e9]]))));

test.each([[["--check", "--all"]], [["--check", "--quiet"]], [["--include", "none"]]])(
  "with %j no name becomes a command in a CI log",
  async (flags) => {
    const { stdout, stderr } = await cli([hostile(), "-f", "fp16", ...flags], { env: { COLUMNS: "60" } });
    expect(stdout + stderr).toContain("error::x");
    expect(commandsIn(stdout + stderr)).toEqual([]);
  },
);

test("nor in JSON, where the names keep their value", async () => {
  const { stdout, json } = await cli([hostile(), "--json"]);
  expect(commandsIn(stdout)).toEqual([]);
  expect(json.tensors.map(({ name }) => name).sort()).toEqual(NAMES.toSorted());
});

test("a name of 1 MB is shown by its ends, and is whole in JSON and CSV", async () => {
  const name = `first${"a".repeat(2 ** 20)}last`;
  const path = fileWith("m.safetensors", safetensors({ [name]: [1e9] }));
  const { stdout } = await cli([path, "--check", "-o", `${path}.json`, "-o", `${path}.csv`]);
  expect(stdout.length).toBeLessThan(10_000);
  expect(stdout.replace(/\s/g, "")).toMatch(/firsta+…a+last/);
  expect(["json", "csv"].map((kind) => readFileSync(`${path}.${kind}`, "utf8").includes(name))).toEqual([true, true]);
});
