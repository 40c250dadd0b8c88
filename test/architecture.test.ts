import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

/** A part may import those on earlier lines. */
const LAYERS = [
  ["support"],
  ["numerics", "bytes"],
  ["tensor"],
  ["model"],
  ["read"],
  ["inputs"],
  ["measure"],
  ["report"],
  ["write", "updates"],
  ["hardware", "compare", "plan", "record"],
  ["render", "worker.ts"],
  ["commands"],
  ["cli", "index.ts"],
];
const layerOf = (part) => LAYERS.findIndex((parts) => parts.includes(part));

const sources = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => ({
    file: file.replaceAll("\\", "/"),
    code: readFileSync(`src/${file}`, "utf8").replace(/\/\*.*?\*\/|^\s*\/\/.*?$/gms, ""),
  }));
const partOf = (file) => file.split("/")[0].replace(/\.js$/, ".ts");

test("data flows one way: read, measure, advise and gate, render", () => {
  const imports = sources.flatMap(({ file, code }) =>
    [...code.matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map(([, path]) => [
      file,
      partOf(posix.join(file, "..", path)),
    ]),
  );
  expect(imports.length).toBeGreaterThan(300);
  expect(sources.filter(({ file }) => layerOf(partOf(file)) < 0)).toEqual([]);
  expect(imports.filter(([file, part]) => part !== partOf(file) && layerOf(part) >= layerOf(partOf(file)))).toEqual([]);
});

test("only the command line touches the process or prints", () => {
  expect(
    sources
      .filter(({ file, code }) => partOf(file) !== "cli" && /\b(process|console)\./.test(code))
      .map(({ file }) => file),
  ).toEqual([]);
});

test("the library exports only what it means to keep", async () => {
  expect(Object.keys(await import("../src/index.js")).sort()).toEqual([
    "InputError",
    "reportSchema",
    "rounder",
    "scan",
  ]);
});

test("no test gives toMatchObject a bare pattern, which would match anything", () => {
  const tests = readdirSync("test", { recursive: true }).filter((file) => file.endsWith(".test.ts"));
  const barePattern = /toMatchObject\([^;]*\w: \/[^/\s]/;
  expect(tests.filter((file) => barePattern.test(readFileSync(`test/${file}`, "utf8")))).toEqual([]);
});

// One other character makes V8 keep two bytes for each, which doubles the time to parse it. Escape it in its pattern.
test("the command's bundle is ASCII", () => {
  expect(readFileSync("dist/cli.cjs", "utf8").match(/.{0,30}[\u0080-\uffff]/g)).toBeNull();
});
