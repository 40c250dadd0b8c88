/** The command around a stand-in for a recorded program, so that it needs no Python. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join, relative, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { folderWith, readJson } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";

const FILE = "rank-0.recording.jsonl";

/** A program that leaves a fixture as its recording, and then runs `code`. */
function leaving(fixture, code = "") {
  const source = JSON.stringify(resolve("fixtures/recordings", fixture, FILE));
  const copy = `const settings = JSON.parse(process.env.PRECISION_SCAN_RECORD);
    fs.copyFileSync(${source}, path.join(settings.folder, "${FILE}"));`;
  return ["--", process.execPath, "-e", `${copy} ${code}`];
}

const running = (code) => ["--", process.execPath, "-e", code];

test.each([
  ["healthy-bf16", 0],
  ["overflow-bf16", 1],
])("it gates %s as scan does", async (fixture, status) => {
  const flags = ["-f", "fp16", "--check", "--json"];
  const recorded = await cli(["record", ...flags, ...leaving(fixture)]);
  const scanned = await cli([`fixtures/recordings/${fixture}`, ...flags]);
  expect([recorded.status, scanned.status]).toEqual([status, status]);
  expect(recorded.json.total).toEqual(scanned.json.total);
});

test("a recording of version 1 opens, and shows where its FP16 run overflowed", async () => {
  const { json } = await cli(["fixtures/frozen/recording-1", "-f", "fp16", "--check", "--json"]);
  expect(json.tensors).toHaveLength(160);
  expect(json.gate.violations[0]).toMatchObject({ name: "layers.0.mlp.down_proj/addmm", limit: "nonFinite" });
});

test("the recorder gets the schedule, and the program keeps its PYTHONPATH", async () => {
  const seen = join(folderWith(), "seen.json");
  const tell = `fs.writeFileSync(${JSON.stringify(seen)}, JSON.stringify({ ...settings, path: process.env.PYTHONPATH }))`;
  const words = ["record", "--steps", "1, 10,100-102", "--stop", ...leaving("healthy-bf16", tell)];
  await cli(words, { env: { PYTHONPATH: "mine" } });
  const { steps, stop, path, scratch } = readJson(seen);
  expect(steps.map(String)).toEqual(["1,1", "10,10", "100,102"]);
  expect(stop).toBe(true);
  expect(path.split(delimiter)).toEqual([resolve("python/boot"), "mine"]);
  expect(existsSync(scratch)).toBe(false);
});

test("a relative TMPDIR serves a program that changes its directory", async () => {
  vi.stubEnv("TMPDIR", relative(".", folderWith()));
  onTestFinished(vi.unstubAllEnvs);
  const note = `process.chdir(settings.folder); fs.writeFileSync(path.join(settings.scratch, "steps"), "1")`;
  const { json } = await cli(["record", "--json", "--steps", "1-2", ...leaving("healthy-bf16", note)]);
  expect(json.warnings.map(({ code }) => code)).toEqual(["steps-not-reached"]);
});

test("a program that fails is still reported, in the files too, with exit code 2", async () => {
  const output = join(folderWith(), "report.json");
  const { status, stdout, stderr } = await cli(["record", "-o", output, ...leaving("healthy-bf16", "process.exit(3)")]);
  expect(status).toBe(2);
  expect(stdout).toContain("FP16");
  expect(stderr).toMatch(/error: the program failed with exit code 3\.\n$/);
  expect(readJson(output).warnings.map(({ code }) => code)).toContain("program-failed");
});

test.each([[[]], [["--allow-unread"]]])(
  "it never passes a failed program's gate, nor does a later scan: %j",
  async (flags) => {
    const folder = folderWith();
    const program = leaving("healthy-bf16", "process.exit(3)");
    const recorded = await cli(["record", "--check", ...flags, "--save", folder, ...program]);
    const scanned = await cli([folder, "--check", ...flags]);
    expect([recorded.status, scanned.status]).toEqual([2, flags.length > 0 ? 0 : 1]);
    for (const { stdout } of [recorded, scanned]) {
      expect(stdout).not.toContain("Gate passed");
      expect(stdout.replace(/\s+/g, " ")).toContain("failed with exit code 3");
    }
  },
);

test("a program that exits with 0 and leaves its recording unended is exit 2", async () => {
  const cut = `const file = path.join(settings.folder, "${FILE}");
    fs.truncateSync(file, fs.statSync(file).size - 5);
    fs.writeFileSync(path.join(settings.scratch, "${FILE}.claimed"), "");`;
  const { status, stderr } = await cli(["record", ...leaving("healthy-bf16", cut)]);
  expect(status).toBe(2);
  expect(stderr).toContain("the recording is partial");
});

test("without --save, two equal runs give equal reports", async () => {
  const run = async () => (await cli(["record", "--json", ...leaving("healthy-bf16")])).stdout;
  const first = await run();
  expect(await run()).toBe(first);
  expect(JSON.parse(first).tensors[0].file).toBe(FILE);
});

test("--save replaces an earlier recording's ranks, only once there is a new one, and reads nothing else", async () => {
  const folder = folderWith({ [FILE]: "earlier", "rank-1.recording.jsonl": "earlier", "model.npy": "broken" });
  await refusal(["record", "--save", folder, ...running("")]);
  expect(readdirSync(folder).sort()).toEqual(["model.npy", FILE, "rank-1.recording.jsonl"]);
  expect(readFileSync(join(folder, FILE), "utf8")).toBe("earlier");
  expect((await cli(["record", "--save", folder, ...leaving("healthy-bf16")])).status).toBe(0);
  expect(readdirSync(folder).sort()).toEqual(["model.npy", FILE]);
});

test.each([
  [["--steps", "0"], "Steps count from 1"],
  [["--steps", "5-2"], '"5-2"'],
  [["--steps", "1,,2"], "not a step"],
  [["--every", "0"], "--every"],
  [["--every", "2", "--steps", "1"], "not both"],
  [["--stop"], "--steps 1-3 --stop"],
  [["-f", "fp17"], "fp17"],
  [["-f", "mxfp4"], "scaled cast"],
  [["--max-overflow", "5"], "--max-overflow"],
  [["-o", "missing/report.html"], "there is no folder"],
  [["--baseline", "missing.json"], "missing.json"],
  [["--save", "package.json"], "not a folder"],
])("%j is refused before the program starts", async (flags, message) => {
  const started = join(folderWith(), "started");
  const program = running(`fs.writeFileSync(${JSON.stringify(started)}, "")`);
  expect(await refusal(["record", ...flags, ...program])).toContain(message);
  expect(existsSync(started)).toBe(false);
});

test.each([
  [["--", "no-such-python", "train.py"], "Activate the environment"],
  [["--", "train.py"], "-- python train.py"],
  [["--", "python train.py --fast"], "separate words"],
  [["--", ""], "is empty"],
  [running(""), "it started no Python"],
  [running("process.exit(4)"), "failed with exit code 4, and nothing was recorded"],
])("%j records nothing, and says why", async (words, message) => {
  expect(await refusal(["record", ...words])).toContain(message);
});

describe.skipIf(process.platform === "win32")("as a process", () => {
  const start = (words) => spawn(process.execPath, ["bin/precision-scan.js", "record", ...words], { detached: true });

  test("the program's output goes to stdout, or with --json to stderr, and it reads stdin", async () => {
    const echo = leaving("healthy-bf16", "process.stdin.pipe(process.stdout)");
    const plain = start(echo);
    const json = start(["--json", ...echo]);
    for (const { stdin } of [plain, json]) stdin.end("typed\n");
    const [shown, report, aside] = await Promise.all([text(plain.stdout), text(json.stdout), text(json.stderr)]);
    expect(shown).toMatch(/^typed\n/);
    expect(JSON.parse(report).schemaVersion).toBe(1);
    expect(aside).toMatch(/^typed\n/);
  });

  test("a program and its children do not outlive a command that is killed", async () => {
    const waiting = `console.log("ready"); setTimeout(() => console.log("outlived"), 20000);`;
    const child = start(["--", "sh", "-c", '"$0" -e "$1"; true', process.execPath, waiting]);
    await once(child.stdout, "readable");
    child.kill("SIGKILL");
    // The pipe closes only when every process that has it has ended.
    expect(await text(child.stdout)).toBe("ready\n");
  });

  test.each([
    ["SIGINT", "its group"],
    ["SIGINT", "it alone"],
    ["SIGTERM", "it alone"],
  ])("%s sent to %s reaches the program once, and the report follows", async (signal, target) => {
    const counting = `let signals = 0;
      process.on("${signal}", () => { signals++; setTimeout(() => process.exit(10 + signals), 700); });
      setInterval(() => {}, 1000);
      console.error("ready");`;
    const child = start(leaving("healthy-bf16", counting));
    const exit = once(child, "exit");
    await once(child.stderr, "data");
    process.kill(target === "its group" ? -child.pid : child.pid, signal);
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
    expect(stderr).toContain("exit code 11");
    expect(stdout).toContain("FP16");
    expect(await exit).toEqual([2, null]);
  });
});
