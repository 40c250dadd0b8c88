import { cpSync, fsyncSync, lstatSync, readFileSync, renameSync, statSync, symlinkSync } from "node:fs";
import { platform } from "node:os";
import { expect, onTestFinished, test, vi } from "vitest";
import { spool } from "../../src/bytes/spool.js";
import { checkOutputs } from "../../src/output/atomic.js";
import { folderWith, readJson } from "../support/files.js";
import { refusal, scan } from "../support/product.js";

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, fsyncSync: vi.fn(fs.fsyncSync), renameSync: vi.fn(fs.renameSync), statSync: vi.fn(fs.statSync) };
});
vi.mock("node:os", async (original) => {
  const os = await original();
  return { ...os, platform: vi.fn(os.platform) };
});

test("a link to a file that is not there yet is written through", async () => {
  const folder = folderWith({ "runs/7/notes.txt": "" });
  symlinkSync("runs/7", `${folder}/latest`);
  symlinkSync("latest/../report.json", `${folder}/next.json`);
  symlinkSync("next.json", `${folder}/out.json`);
  await scan("fixtures/grads.npy", { output: `${folder}/out.json` });
  expect(lstatSync(`${folder}/out.json`).isSymbolicLink()).toBe(true);
  expect(readJson(`${folder}/runs/report.json`).total.count).toBe(49_152);
});

test.each([
  ["gone/report.json", /there is no folder .*gone/],
  ["out.json", /links form a loop/],
])("a link to %s is refused before the scan", async (target, message) => {
  const folder = folderWith();
  symlinkSync(target, `${folder}/out.json`);
  expect(await refusal(["fixtures/grads.npy", "-o", `${folder}/out.json`])).toMatch(message);
});

test("every output is on the disk before any takes its name", async () => {
  const folder = folderWith();
  vi.clearAllMocks();
  await scan("fixtures/grads.npy", { output: [`${folder}/a.json`, `${folder}/b.md`] });
  const [renamed] = renameSync.mock.invocationCallOrder;
  expect(fsyncSync.mock.invocationCallOrder.map((order) => order < renamed)).toEqual([true, true]);
});

test("an output that fails to reach the disk leaves the old file", async () => {
  const folder = folderWith({ "a.json": "old" });
  fsyncSync.mockImplementationOnce(() => {
    throw Object.assign(new Error(), { code: "EDQUOT", syscall: "fsync" });
  });
  expect(await refusal(["fixtures/grads.npy", "-o", `${folder}/a.json`])).toContain("quota");
  expect(readFileSync(`${folder}/a.json`, "utf8")).toBe("old");
});

test("files whose numbers differ only past 2^53, as on NTFS, are told apart", () => {
  const folder = folderWith({ "in.json": "", "out.json": "" });
  onTestFinished(() => statSync.mockReset());
  statSync.mockImplementation((path, options) => {
    const ino = 2n ** 60n + (path.endsWith("in.json") ? 1n : 0n);
    return Object.assign(lstatSync(path, options), { ino: options?.bigint ? ino : Number(ino) });
  });
  expect(() => checkOutputs([`${folder}/out.json`], [`${folder}/in.json`])).not.toThrow();
  expect(() => checkOutputs([`${folder}/in.json`], [`${folder}/in.json`])).toThrow(/also an input/);
});

test.each([
  ["linux", "Set TMPDIR to"],
  ["win32", "Set TEMP to"],
])("on %s a missing temporary folder is answered with: %s", async (system, advice) => {
  const missing = `${folderWith()}/gone`;
  for (const variable of ["TMPDIR", "TEMP"]) vi.stubEnv(variable, missing);
  onTestFinished(() => vi.unstubAllEnvs());
  platform.mockReturnValueOnce(system);
  await expect(spool("standard input", [Buffer.alloc(2 ** 17)])).rejects.toThrow(advice);
});

const SHARD = "model-00001-of-00002.safetensors";

test.each([
  ["the shard index of the folder", "", "model.safetensors.index.json"],
  ["the index in which a shard's scales are looked up", SHARD, "model.safetensors.index.json"],
  ["the config that says how a shard is quantised", SHARD, "config.json"],
])("%s is not replaced", async (_what, input, output) => {
  const model = "fixtures/containers/quantised/deepseek-sharded";
  const folder = folderWith();
  cpSync(model, folder, { recursive: true });
  expect(await refusal([`${folder}/${input}`, "-o", `${folder}/${output}`])).toContain("also an input");
  expect(readJson(`${folder}/${output}`)).toEqual(readJson(`${model}/${output}`));
});
