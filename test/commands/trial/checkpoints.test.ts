/** What a plain run of saving.py leaves must outlast a run that the command cuts short. */
import { execFile } from "node:child_process";
import { cpSync, linkSync, mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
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
});
