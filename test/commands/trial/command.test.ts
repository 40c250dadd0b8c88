/** The command around a stand-in for a program, so that it needs no Python. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { folderWith, readJson } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";
import { judged, RANK_FILE, trialPath } from "../../support/trials.js";

/** A program that leaves a folder's recording as its own, and then runs `code`. */
function leaving(folder, code = "") {
  const copy = `const settings = JSON.parse(process.env.PRECISION_SCAN_RECORD);
    fs.copyFileSync(${JSON.stringify(resolve(folder, RANK_FILE))}, path.join(settings.folder, "${RANK_FILE}"));`;
  return ["--", process.execPath, "-e", `${copy} ${code}`];
}

async function settingsFor(...flags) {
  const seen = join(folderWith(), "seen.json");
  const tell = `fs.writeFileSync(${JSON.stringify(seen)}, JSON.stringify(settings))`;
  await cli(["trial", ...flags, ...leaving(trialPath("tides"), tell)]);
  return readJson(seen);
}

test("by default five recipes are tried on steps 1 to 3, after which training ends", async () => {
  const { steps, trial } = await settingsFor();
  expect(steps).toEqual([[1, 3]]);
  expect(trial).toEqual({
    recipes: ["tf32", "fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"],
    stopTraining: true,
    limits: { error: 0.1, discrete: 0.5, blame: 0.01, avoidable: { error: 0.01, weightShare: 0.05, gain: 5 } },
  });
});

test("the program is told the chosen steps, recipes and limit", async () => {
  expect(await settingsFor("--steps", "5", "-f", "FP8, bf16", "--max-output-error", "0.5%")).toMatchObject({
    steps: [[5, 5]],
    trial: {
      recipes: ["bf16:autocast", "bf16:whole", "fp8"],
      stopTraining: false,
      limits: { error: 0.005, blame: 0.005, avoidable: null },
    },
  });
});

test("what it saves is judged alike by scan", async () => {
  const save = join(folderWith(), "run");
  const flags = ["-f", "bf16:whole", "--check"];
  const { status, json, stderr } = await cli([
    "trial",
    "--json",
    "--save",
    save,
    ...flags,
    ...leaving(trialPath("tides")),
  ]);
  expect([status, json.warnings]).toEqual([1, []]);
  expect(stderr).toContain("BF16 whole holds with the input hour in FP32.");
  expect((await judged(save, ...flags)).report).toEqual(json);
});

test("a program that fails is exit 2, and is never said to pass", async () => {
  const { status, stdout, stderr } = await cli([
    "trial",
    "--check",
    ...leaving(trialPath("upcast"), "process.exit(3)"),
  ]);
  expect(status).toBe(2);
  expect(stderr).toContain("error: the program failed with exit code 3.");
  expect(stdout).not.toContain("Gate passed");
});

test("a program of which no call was tried is exit 2, and writes no report", async () => {
  const report = join(folderWith(), "report.json");
  const words = ["trial", "-f", "bf16:whole", "-o", report, ...leaving("fixtures/recordings/healthy-bf16")];
  expect(await refusal(words)).toContain("nothing was tried");
  expect(existsSync(report)).toBe(false);
});

test.each([
  [["trial", "-f", "fp16:ftz"], "is no recipe"],
  [["trial", "--max-output-error", "5"], "is ambiguous"],
  [["record", "-f", "fp16:whole"], "precision-scan trial -f fp16:whole"],
])("%j is refused before the program runs", async (words, why) => {
  expect(await refusal([...words, "--", "no-such-program"])).toContain(why);
});

test("a terminal shows how far the replays are, and a log does not", async () => {
  const note = JSON.stringify({ module: "Tides\x1b[2J", step: 1, recipe: "bf16:whole", stage: "blame", replays: 17 });
  const tell = `fs.writeFileSync(path.join(settings.scratch, "progress"), ${JSON.stringify(note)}); setTimeout(() => {}, 400)`;
  const words = ["trial", ...leaving(trialPath("tides"), tell)];
  const [watched, logged] = await Promise.all([cli(words, { terminal: { isTTY: true, columns: 80 } }), cli(words)]);
  expect(watched.stderr).toContain(
    "\r\x1b[KStep 1, BF16 whole, looking for the source: 17 replays of Tides\\x1b[2J \r\x1b[K",
  );
  expect(logged.stderr).toBe("");
});
