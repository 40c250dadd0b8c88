import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

/** What each part may import, besides itself and the few files that every part shares. */
const MAY_IMPORT = {
  numerics: [],
  hardware: ["numerics"],
  read: ["numerics"],
  measure: ["numerics", "hardware", "read"],
  write: ["numerics", "read", "measure"],
  report: ["numerics", "hardware", "read", "measure"],
  render: ["numerics", "read", "measure", "report"],
  "config.ts": ["numerics", "read"],
  commands: ["numerics", "hardware", "read", "measure", "write", "report", "render", "config.ts"],
  cli: ["numerics", "read", "write", "report", "render", "commands"],
  "index.ts": ["numerics", "read", "report", "commands"],
  "quantities.ts": ["numerics"],
};
const SHARED = ["errors.ts", "collections.ts", "text.ts", "names.ts", "package.ts", "quantities.ts"];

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
  expect(
    imports.filter(([file, part]) => ![partOf(file), ...SHARED, ...(MAY_IMPORT[partOf(file)] ?? [])].includes(part)),
  ).toEqual([]);
});

test("only the command line touches the process or prints", () => {
  expect(
    sources
      .filter(({ file, code }) => partOf(file) !== "cli" && /\b(process|console)\./.test(code))
      .map(({ file }) => file),
  ).toEqual([]);
});

test("the library exports only what it means to keep", async () => {
  expect(Object.keys(await import("../dist/index.js")).sort()).toEqual([
    "InputError",
    "reportSchema",
    "rounder",
    "scan",
  ]);
});
