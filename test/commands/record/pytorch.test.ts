/** The command around real Python. The recorder's own behaviour is tested in python/tests. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { folderWith } from "../../support/files.js";
import { lacksTorch, PYTHON, PYTHON_ENV, runPython } from "../../support/python.js";

const TRAIN = "test/commands/record/train.py";

async function record(words, { env = {}, interruptAt = undefined } = {}) {
  const options = { env: { ...PYTHON_ENV, ...env }, detached: true };
  const child = spawn(process.execPath, ["bin/precision-scan.js", "record", "--json", ...words], options);
  let stdout = "";
  let stderr = "";
  child.stdout.on("data", (chunk) => {
    stdout += chunk;
  });
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
    if (interruptAt && String(chunk).includes(interruptAt)) process.kill(-child.pid, "SIGINT");
  });
  const [status] = await once(child, "close");
  const report = stdout ? JSON.parse(stdout) : undefined;
  return { status, stderr, report, steps: [...new Set(report?.tensors.map(({ step }) => step))] };
}

async function virtualEnvironment(...flags) {
  const folder = folderWith();
  await runPython("-m", "venv", "--without-pip", ...flags, folder);
  return { PATH: `${join(folder, "bin")}${delimiter}${process.env.PATH}` };
}

describe.skipIf(lacksTorch || process.platform === "win32")("an unchanged program (needs PyTorch)", () => {
  test("is recorded from a virtual environment, keeps its sitecustomize, and computes the same", async () => {
    const packages = (await runPython("-c", "import sys; print(*sys.path[1:], sep=':', end='')")).stdout;
    const custom = folderWith({ "sitecustomize.py": "print('customised')" });
    const env = { ...(await virtualEnvironment()), PYTHONPATH: `${custom}${delimiter}${packages}` };
    const [recorded, plain] = await Promise.all([
      record(["-f", "fp16", "--check", "--", "python", TRAIN, "5"], { env }),
      runPython(TRAIN, "5"),
    ]);
    expect(recorded.stderr).toBe(`customised\n${plain.stdout}`);
    expect(recorded.status).toBe(0);
    expect(recorded.steps).toEqual([1, 2, 4]);
  });

  test("is ended by --stop", async () => {
    const { status, steps, stderr } = await record(["--steps", "2-3", "--stop", "--", PYTHON, TRAIN, "9"]);
    expect({ status, steps }).toEqual({ status: 0, steps: [2, 3] });
    expect(stderr).not.toContain("step 4");
  });

  test.each([
    ["0", 0, [1]],
    ["1", 2, [1, 2]],
  ])("that exits with %s inside step 2 keeps that step only if it failed", async (code, status, steps) => {
    expect(await record(["--", PYTHON, TRAIN, "2", code])).toMatchObject({ status, steps });
  });

  test("gets Ctrl-C, and keeps what was recorded", async () => {
    const { status, steps, stderr } = await record(["--", PYTHON, TRAIN, "4", "wait"], { interruptAt: "step 4" });
    expect({ status, steps }).toEqual({ status: 2, steps: [1, 2, 4] });
    expect(stderr).toContain("KeyboardInterrupt");
    expect(stderr).toContain("error: the program was interrupted.");
  });

  test("under torchrun writes a file for each rank, and they are pooled", async () => {
    const folder = folderWith();
    const torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"];
    const { status, report, stderr } = await record([
      "--steps",
      "2,7",
      "--save",
      folder,
      "--",
      ...torchrun,
      TRAIN,
      "3",
    ]);
    expect(status, stderr).toBe(0);
    const files = readdirSync(folder).sort();
    expect(files).toEqual(["rank-0.recording.jsonl", "rank-1.recording.jsonl"]);
    expect(JSON.parse(readFileSync(join(folder, files[1]), "utf8").split("\n")[0]).rank).toBe(1);
    expect(report.tensors.find(({ name }) => name === "lm_head/mm").count).toBe(2 * 64 * 64);
    expect(report.warnings.map(({ code }) => code)).toContain("steps-not-reached");
  });

  test("that exits with 1 in its first step is reported, and an earlier recording stays", async () => {
    const earlier = readFileSync("fixtures/recordings/healthy-bf16/rank-0.recording.jsonl", "utf8");
    const folder = folderWith({ "rank-0.recording.jsonl": earlier });
    expect(await record(["--save", folder, "--", PYTHON, TRAIN, "1", "1"])).toMatchObject({ status: 2, steps: [1] });
    expect(readdirSync(folder)).toEqual(["rank-0.recording.jsonl"]);
    expect(readFileSync(join(folder, "rank-0.recording.jsonl"), "utf8")).toBe(earlier);
  });

  test("that ends before the listed steps says how far it came", async () => {
    const { status, stderr } = await record(["--steps", "50", "--", PYTHON, TRAIN, "3"]);
    expect(status).toBe(2);
    expect(stderr).toContain("it ended after 3 steps");
  });

  test("whose Python lacks PyTorch says so", async () => {
    const { status, stderr } = await record(["--", "python", TRAIN, "1"], { env: await virtualEnvironment() });
    expect(status).toBe(2);
    expect(stderr).toContain("Is PyTorch installed for that Python?");
  });
});
