import { appendFileSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import Ajv from "ajv";
import { expect, test } from "vitest";
import { Inputs } from "../../src/inputs/inputs.js";
import { listLines } from "../../src/read/recording/file.js";
import { resultSchema } from "../../src/read/recording/format.js";
import { isResult, parseLine } from "../../src/read/recording/results.js";
import { fileWith, folderWith, readJson } from "../support/files.js";
import { cli, refusal, scan } from "../support/product.js";
import { activation, END, recordingText, resultOf, runWith, stepLine } from "../support/recordings.js";

const GATE = { formats: "fp16", check: true };
const FROZEN = "fixtures/frozen/recording-2";
const NAME = "rank-0.recording.jsonl";
const STEP = stepLine(1, [activation("fc/mm", 3)]);
const WHOLE = recordingText([STEP, END]);
const frozenLines = (rank) =>
  readFileSync(`${FROZEN}/rank-${rank}.recording.jsonl`, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("the frozen recording opens whole, and names the rank that overflows", async () => {
  const lines = [0, 1].flatMap(frozenLines);
  const isLine = new Ajv({ allowUnionTypes: true }).compile(readJson("docs/recording.schema.json"));
  expect(lines.filter((line) => !isLine(line))).toEqual([]);
  const { tensors, total, gate, runs, skipped } = await scan(FROZEN, GATE);
  const results = lines.flatMap(({ step, results = [] }) => results.map((result) => ({ ...result, step })));
  const places = (list) => new Set(list.map(({ step, name }) => `${step} ${name}`));
  expect(places(tensors)).toEqual(places(results));
  expect(total.count).toBe(results.reduce((sum, { count, masked }) => sum + count - masked, 0));
  expect(gate.violations.find(({ name }) => name.startsWith("evaluation:"))).toMatchObject({
    rank: 1,
    file: `${FROZEN}/rank-1.recording.jsonl`,
  });
  const [{ updates, evaluations, partial, stepsTaken }] = runs;
  expect([skipped, partial, stepsTaken]).toEqual([[], [], 2]);
  expect(evaluations).toEqual([{ step: 2, passes: 2, recordedPasses: 2 }]);
  const first = lines.flatMap(({ step, updates = [] }) => (step === 1 ? updates : []));
  expect(updates.map(({ step, parameters }) => [step, parameters.length])).toEqual([
    [1, 2],
    [2, 2],
  ]);
  expect(updates[0].totals).toMatchObject([{ optimizer: "AdamW", count: 2 * (64 * 32 + 32) }]);
  expect(updates[0].totals[0].bfloat16.lost).toBeCloseTo(
    first.reduce((sum, { bfloat16 }) => sum + bfloat16.lost, 0),
    9,
  );
});

test("a saved report keeps the run", async () => {
  const output = `${folderWith()}/r.json`;
  const scanned = await scan(FROZEN, { ...GATE, output });
  expect((await cli(["report", output, "--check", "--json"])).json).toEqual(scanned);
});

test.each([
  ["no end", recordingText([STEP]), "unended"],
  ["a line that is cut", `${WHOLE}{"kind":"step","step":2,"lossS`, "unended"],
  ["a step after its end", recordingText([END, STEP]), "unended"],
  ["a failure at the last", recordingText([STEP, END, { ...END, failure: "raised ValueError" }]), "failed"],
  ["a lost step", recordingText([STEP, { kind: "lost", step: 2, reason: "the disk is full" }, END]), "lost"],
])("a recording with %s is read, and passes no gate whatever is selected", async (_, text, code) => {
  const { tensors, gate, runs } = await scan(fileWith(NAME, text), { ...GATE, include: "fc/*" });
  expect([tensors.length, runs[0].partial, gate.violations]).toMatchObject([1, [{ code }], [{ limit: "unread" }]]);
});

test("missing ranks and unknown kinds of line are unread", async () => {
  const text = recordingText([STEP, { kind: "constructor", step: 1, results: 3 }, END], { worldSize: 4 });
  const { gate, runs } = await scan(fileWith(NAME, text), GATE);
  expect(gate.violations.map(({ name, limit }) => [name, limit])).toEqual([
    ["constructor lines", "unread"],
    ["ranks 1-3", "unread"],
  ]);
  expect(runs[0].missingRanks).toEqual([1, 2, 3]);
});

test("an older run's ranks are passed over, even if damaged", async () => {
  const older = recordingText([stepLine(1, [activation("fc/mm", 1e6)])], { run: "b", started: 0, rank: 1 });
  const folder = folderWith({
    [NAME]: WHOLE,
    "rank-1.recording.jsonl": `${older}damage\n`,
    "rank-2.recording.jsonl": readFileSync("fixtures/frozen/recording-1/rank-0.recording.jsonl"),
  });
  const { gate, warnings, tensors } = await scan(folder, GATE);
  expect([gate.passed, tensors.length, warnings.map(({ code }) => code)]).toEqual([
    true,
    1,
    ["stale-rank", "stale-rank"],
  ]);
});

test("a file that grows while it is read gives what it held when opened", async () => {
  const path = fileWith(NAME, recordingText([STEP]));
  const steps = [];
  const take = ({ recording }) => {
    appendFileSync(path, `${JSON.stringify(stepLine(2, []))}\n`);
    const lines = listLines(recording).lines.filter(({ kind }) => kind === "step");
    steps.push(...lines.map(parseLine));
  };
  await (await Inputs.find([path], {})).entries(take).next();
  expect(steps).toEqual([STEP]);
});

test("a pooled result has the first rank with NaN, or else the one with the largest value", async () => {
  const ranks = Array.from({ length: 20 }, (_, rank) => [
    stepLine(1, [
      activation("largest", rank === 11 ? 9 : 3),
      activation("spoilt", rank === 1 ? 9 : 3, { nan: Number(rank === 10 || rank === 17) }),
    ]),
    ...(rank === 19 ? [stepLine(2, [activation("alone", 3)])] : []),
  ]);
  const { tensors } = await scan(runWith(...ranks));
  expect(tensors.map(({ name, rank, file, count }) => [name, rank, file.split("/").at(-1), count])).toEqual([
    ["largest", 11, "rank-11.recording.jsonl", 20 * 4096],
    ["spoilt", 10, "rank-10.recording.jsonl", 20 * 4096 + 2],
    ["alone", 19, "rank-19.recording.jsonl", 4096],
  ]);
});

test("a result is one result and one test, whichever rank is worst at each step", async () => {
  const ranks = [1, 2].map((worst) =>
    [1, 2].map((step) => stepLine(step, [activation("x", step === worst ? 1e6 : 3)])),
  );
  const output = `${folderWith()}/r.xml`;
  const { stdout } = await cli([runWith(...ranks), "-f", "fp16", "--check", "-o", output]);
  expect(stdout).toContain("2 violations in 1 result");
  expect(readFileSync(output, "utf8").match(/<testcase/g)).toHaveLength(1);
});

test("workers give the same report", async () => {
  const padding = { site: "x".repeat(30_000) };
  const ranks = Array.from({ length: 16 }, (_, rank) =>
    Array.from({ length: 10 }, (_, index) => stepLine(index + 1, [activation("x", 1.1 + rank / (index + 1), padding)])),
  );
  const folder = runWith(...ranks);
  expect(await scan(folder, { threads: 2 })).toEqual(await scan(folder, { threads: 1 }));
});

test("gradients of an unknown scale are cast as they ran, and give no window", async () => {
  const gradient = resultOf("fc.weight.grad", "gradients", [[3, 4096]]);
  const folder = runWith([stepLine(1, [gradient], { scaleUnknown: true })]);
  for (const scale of [undefined, 2 ** 20]) {
    const { advice, gate, runs } = await scan(folder, { ...GATE, scale });
    expect([advice.lossScale, advice.steps[0].log2Max, gate.passed]).toEqual([null, null, true]);
    expect(runs[0].steps).toEqual([{ step: 1, scaleUnknown: true }]);
  }
});

test("filters and picks choose among the results", async () => {
  const step = stepLine(1, [activation("a", 3), activation("b", 3)]);
  const folder = runWith([step, { ...step, step: 2 }]);
  expect(await scan(folder, { exclude: "a" })).toMatchObject({ excluded: 1, tensors: [{ name: "b" }, { name: "b" }] });
  expect((await scan(`${folder}/${NAME}::a`)).tensors).toMatchObject([{ name: "a" }, { name: "a" }]);
  expect(await refusal([`${folder}/${NAME}::c`])).toContain('no tensor named "c"');
  expect(await refusal([folder, "--include", "c"])).toContain("The filters left out 2");
});

test.each([
  ["Windows' line ends and a mark", `\ufeff${WHOLE.replaceAll("\n", "\r\n\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${WHOLE}`, "utf16le")],
  ["gzip", gzipSync(WHOLE)],
  ["spaces", WHOLE.replaceAll('":', '": ')],
])("a recording saved with %s reads the same", async (_, content) => {
  const { gate, total } = await scan(fileWith(NAME, content), GATE);
  expect([gate.passed, total.count]).toEqual([true, 4096]);
});

test.each([
  [WHOLE.replace('"results"', "results"), /line 2 is not whole/],
  [WHOLE.replace('"skipped":false', '"skipped":0'), /line 2, skipped/],
  [WHOLE.replace(/"results":.*,"unread"/, '"unread"'), /line 2, results/],
  [WHOLE.replace('"kind":"step","step":1', '"kind":"step"'), /line 2, step/],
  [WHOLE.replace('"kind":"end",', ""), /line 3, the kind of line is missing/],
  [WHOLE.replace('"worldSize":1', '"worldSize":1e12'), /line 1, worldSize/],
])("a damaged line is refused (%#)", async (text, message) => {
  expect(await refusal([fileWith(NAME, text)])).toMatch(message);
});

test("the quick check of a result agrees with its schema", () => {
  const values = [
    undefined,
    null,
    true,
    "x",
    "weights",
    -1,
    0,
    0.5,
    2 ** 53,
    Infinity,
    {},
    [],
    [1],
    [-1],
    [0.5],
    ["x"],
  ];
  for (const field of Object.keys(resultSchema.shape)) {
    for (const value of [...values, Array(2101).fill(0)]) {
      const result = { ...activation("x", 3), [field]: value };
      expect(isResult(result), `${field}: ${value}`).toBe(resultSchema.safeParse(result).success);
    }
  }
});
