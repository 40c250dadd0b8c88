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
  ["output"],
  ["program"],
  ["options"],
  ["commands"],
  ["cli", "index.ts", "worker.ts"],
];
const layerOf = (part) => LAYERS.findIndex((parts) => parts.includes(part));

const sources = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => ({
    file: file.replaceAll("\\", "/"),
    code: readFileSync(`src/${file}`, "utf8").replace(/\/\*.*?\*\/|^\s*\/\/.*?$/gms, ""),
  }));
const partOf = (file) => file.split("/")[0].replace(/\.js$/, ".ts");

/** Type imports and lazy imports count. */
const importsOf = new Map(
  sources.map(({ file, code }) => [
    file,
    [...code.matchAll(/(?:from |import\()"(\.[^"]+)\.js"/g)].map(([, path]) => `${posix.join(file, "..", path)}.ts`),
  ]),
);
const imports = [...importsOf].flatMap(([file, targets]) => targets.map((target) => [file, target]));

test("each part imports only those above it", () => {
  expect(imports.length).toBeGreaterThan(300);
  expect(sources.filter(({ file }) => layerOf(partOf(file)) < 0)).toEqual([]);
  const crossing = imports.filter(([file, target]) => partOf(file) !== partOf(target));
  expect(crossing.filter(([file, target]) => layerOf(partOf(target)) >= layerOf(partOf(file)))).toEqual([]);
});

test("no command imports another", () => {
  const commandOf = (file) => /^commands\/(\w+)\//.exec(file)?.[1];
  const within = imports.filter(([file, target]) => partOf(file) === "commands" && commandOf(target));
  expect(
    within.filter(([file, target]) => file !== "commands/index.ts" && commandOf(file) !== commandOf(target)),
  ).toEqual([]);
});

test("no file imports itself, through however many others", () => {
  const cycles = [];
  const done = new Set();
  const visit = (file, trail) => {
    if (trail.includes(file)) cycles.push([...trail.slice(trail.indexOf(file)), file].join(" > "));
    else if (!done.has(file)) for (const target of importsOf.get(file)) visit(target, [...trail, file]);
    done.add(file);
  };
  for (const file of importsOf.keys()) visit(file, []);
  expect(cycles).toEqual([]);
});

test("only model/ matches the words of a tensor's or a file's name", () => {
  const words =
    /\b(weights?|bias|grads?|gradients?|params|optimizer|experts|norm|epochs?|onnx|gguf|ckpt)\b|exp_avg|_proj|lm_head|running_|_orig_mod|state_dict|qweight|tokenizer/;
  const pattern = /(?<=[=(,[:!&|] ?|return |^\s*)\/(?:\\.|\[(?:\\.|[^\]\n])*\]|[^/\n])+\//gm;
  const searched =
    /(?:\.(?:startsWith|endsWith|includes|replace|replaceAll)|RegExp)\(["`][^"`]*|\b(?:name|leaf) [!=]== "[^"]*/g;
  const matchersIn = (code) => [...(code.match(pattern) ?? []), ...(code.match(searched) ?? [])];
  const found = sources.flatMap(({ file, code }) =>
    matchersIn(code).flatMap((matcher) => (words.test(matcher) ? { file, matcher } : [])),
  );
  expect(found.length).toBeGreaterThan(20);
  // A reader knows its container's extensions, and the files that the container is made of.
  expect(found.filter(({ file }) => !["model", "read"].includes(partOf(file)))).toEqual([]);
});

test("nothing is decided by the words of a reason, a message or a label", () => {
  const branching = /\b(reason|message|label|heading)(?: [!=]== "[^"]* |\.(?:startsWith|endsWith|includes)\()/;
  expect(sources.filter(({ code }) => branching.test(code)).map(({ file }) => file)).toEqual([]);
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
test("the file that every scan starts from is ASCII", () => {
  expect(readFileSync("dist/cli.cjs", "utf8").match(/.{0,30}[\u0080-\uffff]/g)).toBeNull();
});
