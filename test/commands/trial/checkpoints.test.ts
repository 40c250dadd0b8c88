/** What a plain run of saving.py leaves must outlast a run that the command cuts short. */
import { execFile, spawnSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  linkSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { folderWith } from "../../support/files.js";
import { lacksTorch, PYTHON, PYTHON_ENV, runPython } from "../../support/python.js";

const SAVING = "test/commands/trial/saving.py";
const EACH_STEP = ["best.pt", "bias.npy", "model.safetensors", "step-6/weights.pt", "weights.pkl"];
const AT_THE_END = ["exit.pt", "last.pt"];

describe.skipIf(lacksTorch || process.platform === "win32")("checkpoints (needs PyTorch)", () => {
  let trained = "";
  beforeAll(async () => {
    trained = mkdtempSync(join(tmpdir(), "precision-scan-test-"));
    await runPython(SAVING, trained, "6");
  });
  afterAll(() => rmSync(trained, { recursive: true }));

  async function run(words, steps) {
    const folder = folderWith();
    cpSync(trained, folder, { recursive: true, verbatimSymlinks: true });
    linkSync(join(folder, "best.pt"), join(folder, "linked.pt"));
    const line = ["bin/precision-scan.js", ...words, "--json", "--", PYTHON, SAVING, folder, steps];
    const report = JSON.parse((await promisify(execFile)(process.execPath, line, { env: PYTHON_ENV })).stdout);
    const isKept = (name, as = name) => readFileSync(join(folder, name)).equals(readFileSync(join(trained, as)));
    return { folder, report, isKept, codes: report.warnings.map(({ code }) => code) };
  }

  test("outlast a trial, which still takes its three steps", async () => {
    const save = folderWith();
    const { folder, report, isKept, codes } = await run(["trial", "-f", "tf32", "--save", save], "6");
    expect([...EACH_STEP, ...AT_THE_END].filter((name) => !isKept(name))).toEqual([]);
    expect([isKept("linked.pt", "best.pt"), readlinkSync(join(folder, "latest"))]).toEqual([true, "step-6"]);
    expect([report.trial.modules[0].calls, codes]).toEqual([3, ["files-restored"]]);
    expect(readdirSync(save)).toEqual(["rank-0.recording.jsonl"]);
  });

  test("are the program's to replace if it comes to its own end", async () => {
    const { isKept, codes } = await run(["trial", "-f", "tf32"], "2");
    expect([isKept("best.pt"), isKept("last.pt"), codes]).toEqual([false, false, []]);
  });

  test("outlast the end of a run that --stop cuts, which keeps its earlier progress", async () => {
    const { isKept } = await run(["record", "--steps", "5", "--stop"], "6");
    expect(["best.pt", ...AT_THE_END].map((name) => isKept(name))).toEqual([false, true, true]);
  });

  const TRAINING = `
import os, shutil, torch
from pathlib import Path
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
def train(steps):
    for _ in range(steps):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
`;

  function tried(program, ...words) {
    const folder = folderWith({ "best/m.pt": "best", "best/.complete": "", "pretrained/m.pt": "pretrained" });
    chmodSync(join(folder, "best"), 0o700);
    const line = [resolve("bin/precision-scan.js"), "trial", "-f", "tf32", "--json", ...words, "--"];
    const { stdout, stderr } = spawnSync(process.execPath, [...line, PYTHON, "-c", TRAINING + program], {
      env: PYTHON_ENV,
      cwd: folder,
      encoding: "utf8",
    });
    const read = (name) => readFileSync(join(folder, name), "utf8");
    return { folder, read, stderr, warnings: stdout && JSON.parse(stdout).warnings };
  }

  test("come back whole, not through a new link, and without the program's scratch copies", () => {
    const { folder, read } = tried(`
shutil.copytree("pretrained", "scratch"); shutil.rmtree("scratch")
shutil.rmtree("best"); os.symlink("pretrained", "best")
train(9)`);
    expect(["best/m.pt", "best/.complete", "pretrained/m.pt"].map(read)).toEqual(["best", "", "pretrained"]);
    expect([readdirSync(folder), statSync(join(folder, "best")).mode & 0o777]).toEqual([["best", "pretrained"], 0o700]);
  });

  test("are the program's if it catches the end and trains on", () => {
    const { read } = tried(`
for _ in range(9):
    try: train(1)
    except: pass
Path("best/m.pt").write_text("trained")`);
    expect(read("best/m.pt")).toBe("trained");
  });

  test("are kept in both versions if the program fails", () => {
    const { folder, read, warnings } = tried(
      `train(1); Path("best/m.pt").write_text("fitted"); 1 / 0`,
      "--save",
      "run",
    );
    const copies = readdirSync(join(folder, "run"), { recursive: true }).filter((name) => name.endsWith("/file"));
    expect([read("best/m.pt"), copies.map((name) => read(join("run", name)))]).toEqual(["fitted", ["best"]]);
    expect(warnings.map(({ code }) => code)).toContain("files-kept");
  });

  test("are not removed with the folder that would hold their copies", () => {
    const { read, stderr } = tried(`shutil.rmtree("best"); train(9)`, "--save", "best/run");
    expect([read("best/m.pt"), stderr]).toEqual(["best", expect.stringContaining("Give --save a folder elsewhere")]);
  });
});
