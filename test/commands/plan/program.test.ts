/** The command's side of a plan from a program. `pytorch.test.ts` has the real other side. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { search } from "../../../src/commands/plan/program/search.js";
import { contentsOf, folderWith, readJson } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";
import { importanceAt, weightsIn } from "./stand-in.js";

const MODEL = "fixtures/optimizers/trainer/checkpoint-5";
const WEIGHTS = `${MODEL}/model.safetensors`;
const CASTS = ["-f", "int4:group-16,int8,fp16"];
const LIMIT = ["--max-output-error", "10%"];

const program = (scenario = {}) => [
  "--",
  process.execPath,
  "test/commands/plan/stand-in.js",
  WEIGHTS,
  JSON.stringify(scenario),
];
const planOf = (words, scenario) => cli(["plan", MODEL, ...CASTS, "--json", ...words, ...program(scenario)]);
const castsOf = ({ tensors }) => tensors.map(({ cast }) => cast);

test("the measured error is that of the folder that cast then writes, and the program runs once", async () => {
  const [saved, log, small] = ["plan.json", "log", "small/"].map((name) => join(folderWith(), name));
  const { status, json: plan } = await planOf([...LIMIT, "-o", saved], { log });
  expect({ status, log: readFileSync(log, "utf8") }).toEqual({ status: 0, log: "ran\n" });
  expect(plan).toMatchObject({ for: "compressed-tensors", importance: { source: "program" }, gate: { passed: true } });

  const written = await cli(["cast", MODEL, "--plan", saved, "-o", small, "--json"]);
  const { tensors } = await contentsOf(join(small, "model.safetensors"));
  const squares = weightsIn(WEIGHTS).flatMap(({ name, values }) => {
    const place = plan.tensors.findIndex((tensor) => tensor.name === name);
    return [...values].map((value, at) => importanceAt(place) * (tensors[name].values[at] - value) ** 2);
  });
  const error = Math.sqrt(squares.reduce((sum, square) => sum + square));
  expect(plan.outputError).toEqual({
    predicted: expect.closeTo(error, 4),
    measured: expect.closeTo(error, 8),
    heldOut: true,
  });
  expect(plan.bytes).toBe(written.json.writtenBytes);
  expect(error).toBeLessThanOrEqual(0.1);
  expect(plan.frontier.findLast(({ outputError }) => outputError > 0.1).bytes).toBeLessThan(plan.bytes);
  expect(plan.frontier.find(({ outputError }) => outputError <= 0.1).bytes).toBe(plan.bytes);
  expect(plan.program.uniform.map(({ cast }) => cast)).toEqual(["int4:group-16", "int8", "fp16"]);
});

test("a plan that misses on the held-out calls gives way to a larger one, which its command makes again", async () => {
  const { json: plan } = await planOf(LIMIT, { surprise: 2 });
  expect(plan.outputError.measured).toBeLessThanOrEqual(0.1);
  expect(plan.outputError.measured / plan.outputError.predicted).toBeCloseTo(2, 2);
  expect(plan.bytes).toBe(plan.frontier.find(({ outputError }) => outputError <= 0.05).bytes);
  const words = plan.commands.plan.map((word) => (word === "plan.json" ? join(folderWith(), word) : word));
  expect(castsOf((await cli(words.toSpliced(1, 0, "--json"))).json)).toEqual(castsOf(plan));
});

test("where the error differs widely between calls, the plan keeps room for one that is worse than all of them", async () => {
  // Two of the four held-out calls have a tenth of the error, so its log is ±ln(10)/2 about its mean.
  const multiple = Math.exp(-Math.LN10 / 2 + (3.5 * Math.LN10) / Math.sqrt(3));
  const { json: plan } = await planOf(["--max-output-error", "30%"], { spread: 10 });
  expect(plan.program.keepsMargin).toBe(true);
  expect(plan.program.rareError / plan.outputError.predicted / multiple).toBeCloseTo(1, 2);
  expect(plan.bytes).toBe(plan.frontier.find(({ outputError }) => multiple * outputError <= 1.5 * 0.3).bytes);
});

test("with one call the error is not held out, and the answer says so within three lines", async () => {
  const [saved, page] = ["plan.json", "plan.html"].map((name) => join(folderWith(), name));
  const words = ["plan", MODEL, ...CASTS, ...LIMIT, "-o", saved, "-o", page, ...program({ calls: 1, surprise: 9 })];
  const { stdout } = await cli(words, { env: { COLUMNS: "80" } });
  expect(readJson(saved).outputError.heldOut).toBe(false);
  const [, answer, table] = stdout.split("\n\n");
  expect(answer.split("\n").length).toBeLessThanOrEqual(3);
  expect(answer).toContain("the one call that it was planned from");
  expect(table).toMatch(/all INT4:group-16.*this plan.*all INT8.*all FP16/s);
  const cells = readFileSync(page, "utf8").replace(/ data-heading=".*?"/g, "");
  expect(cells).toMatch(/all INT8<\/th><td>[\d.]+ KiB<\/td><td><\/td><td><\/td><td>[\d.]+%/);
  expect(readFileSync(page, "utf8").match(/<circle class="(chosen|uniform)"/g)).toHaveLength(4);
});

test.each([
  [["--max-output-error", "0.001%"], "outputError", -1],
  [["--size", "1kB"], "size", 0],
])("%j is exit 1, with the nearest plan", async (words, limit, end) => {
  const { status, json: plan, stderr } = await planOf(words);
  expect({ status, violations: plan.gate.violations }).toMatchObject({ status: 1, violations: [{ limit }] });
  expect(plan.bytes).toBe(plan.frontier.at(end).bytes);
  expect(stderr).toContain("Gate failed");
});

test("weights pair by their values: renamed, in BF16, joined or split, loaded twice, and beside a tuned copy", async () => {
  const plain = (await planOf(["--bits", "7"])).json;
  const modules = [["tune"], ["bf16", "join", "split", "rename"], ["bf16", "join", "split", "rename"]];
  const { json: plan } = await planOf(["--bits", "7"], { modules });
  expect(plan).toMatchObject({ tensors: plain.tensors, warnings: [] });
  expect(plan.outputError.measured).toBeCloseTo(plain.outputError.measured, 12);
  expect(plan.program.modules).toEqual(["Net"]);
});

test("what the program never calls stays wide, and what is not in the file is named", async () => {
  const { json: plan } = await planOf([], { modules: [["layer0", "adapter"]] });
  expect(plan).toMatchObject({
    bits: null,
    outputError: null,
    warnings: [{ code: "not-in-file" }, { code: "not-called" }],
  });
  expect(plan.tensors.filter(({ kept }) => kept === "not-called")).toHaveLength(7);
});

test("a file of weights is planned for one file", async () => {
  const { json: plan } = await cli(["plan", WEIGHTS, ...CASTS, ...LIMIT, "--json", ...program()]);
  expect(plan).toMatchObject({ for: null, outputError: { measured: expect.closeTo(plan.outputError.predicted, 6) } });
  expect(plan.commands.cast.at(-1)).toBe("small.safetensors");
});

test.each([
  [
    "one layer differs",
    { modules: [["tune"]] },
    /other values than the file for 1 tensor: "model.layers.1.mlp.down_proj/,
  ],
  ["a renamed layer differs", { modules: [["tune", "rename"]] }, /other values than the file for 1 tensor/],
  ["one part differs", { modules: [["layer0"], ["layer1", "tune"]] }, /other values than the file for 1 tensor/],
  ["nothing pairs", { modules: [["tuneAll", "rename"]] }, /no module .* has the values of "model.*It calls "Net"/],
  ["forward is called by name", { modules: [["layer0"], ["layer1"]], caller: "Llama" }, /model\(x\) in place of/],
  ["a replay fails", { failure: { code: "out-of-memory", detail: null, site: null } }, /memory ran out/],
  ["it fails at its very end", { status: 3 }, /failed with exit code 3, so there is no plan/],
  ["it vanishes", { dies: true }, /was ended before its calls were replayed/],
])("nothing is written if %s", async (_, scenario, message) => {
  const saved = join(folderWith(), "plan.json");
  expect(await refusal(["plan", MODEL, "-f", "int8", "-o", saved, ...program(scenario)])).toMatch(message);
  expect(existsSync(saved)).toBe(false);
});

test.each([
  [[MODEL, ...LIMIT, "python", "run.py"], /needs a program.*-- python run.py/s],
  [[MODEL, ...LIMIT, "--size", "1GB", "--", "absent"], /--size and --max-output-error each choose/],
  [[MODEL, "--size", "4G", "--", "absent"], /4G is ambiguous.*4GB.*4GiB/s],
  [[MODEL, "--size", "big", "--", "absent"], /must be a size/],
  [[MODEL, "--gradients", WEIGHTS, "--", "absent"], /--gradients has no use/],
  [[MODEL, "-o", "plan.txt", "--", "absent"], /cannot tell what to write/],
  [[MODEL, "--"], /no program follows/],
  [[MODEL, "--", process.execPath, "-e", ""], /started no Python/],
])("plan %j is refused", async (words, message) => {
  expect(await refusal(["plan", ...words])).toMatch(message);
});

test("a model that cannot be packed is refused before its program runs, with the way to one file", async () => {
  const folder = folderWith({
    "config.json": '{"model_type":"unheard-of"}',
    "model.safetensors": readFileSync(WEIGHTS),
  });
  expect(await refusal(["plan", folder, ...LIMIT, "--", "absent"])).toContain("--for file");
});

test("the saved command holds none of the program's secrets", async () => {
  const more = ["--hf-token", "s3cret", "--api_key=s3cret", "--max-new-tokens", "5", "https://me:s3cret@host/data"];
  const { json } = await cli(["plan", MODEL, "-f", "int8", "--json", ...program(), ...more]);
  expect(json.commands.plan.slice(-6)).toEqual([
    "--hf-token",
    "...",
    "--api_key=...",
    "--max-new-tokens",
    "5",
    "https://...@host/data",
  ]);
});

test.each([
  ["is three times the prediction", (damage) => 3 * Math.sqrt(damage)],
  ["breaks when it is large", (damage) => (damage > 1e-3 ? null : Math.sqrt(damage))],
  ["falls more slowly than predicted", (damage) => 0.5 * damage ** 0.25],
])("the search ends near the limit, in a few tries, where the error %s", async (_, errorOf) => {
  const frontier = Array.from({ length: 200 }, (_, place) => ({ damage: 0.9 ** place }));
  const tried = [];
  const found = await search(frontier, 0.1, 0, async ({ damage }) => {
    tried.push(damage);
    return { damage, error: errorOf(damage) };
  });
  const best = frontier.find(({ damage }) => (errorOf(damage) ?? 1) <= 0.1);
  expect(found.damage).toBeLessThanOrEqual(best.damage);
  expect(found.damage).toBeGreaterThan(best.damage / 3);
  expect(tried.length).toBeLessThanOrEqual(7);
});
