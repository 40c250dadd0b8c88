/** `plan` around real PyTorch programs, with the errors worked out again by `programs.py` from what `cast` wrote. */
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readJson } from "../../support/files.js";
import { lacksTorch, PYTHON, PYTHON_ENV, runPython } from "../../support/python.js";

const PROGRAMS = "test/commands/plan/programs.py";

function command(...words) {
  return promisify(execFile)(process.execPath, ["bin/precision-scan.js", ...words], { env: PYTHON_ENV }).then(
    ({ stderr }) => ({ code: 0, stderr }),
    ({ code, stderr }) => ({ code, stderr }),
  );
}

describe.skipIf(lacksTorch)("with PyTorch", () => {
  let folder = "";
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "precision-scan-test-"));
    await runPython(PROGRAMS, "save", folder);
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  const planWith = (program, weights, ...words) =>
    command(
      "plan",
      join(folder, weights),
      ...words,
      "-o",
      join(folder, `${program}.json`),
      "--",
      PYTHON,
      PROGRAMS,
      program,
      folder,
    );
  async function planOf(program, ...rest) {
    const { code, stderr } = await planWith(program, ...rest);
    expect(code, stderr).toBe(0);
    return readJson(join(folder, `${program}.json`));
  }

  test("a tied model that generates in BF16 ends as a folder that loads, within the limit on other text", async () => {
    const plan = await planOf("generate", "llama", "--max-output-error", "10%");
    const { predicted, measured, heldOut } = plan.outputError;
    expect({ heldOut, calls: plan.program.learntFrom + plan.program.measuredOn }).toEqual({ heldOut: true, calls: 6 });
    expect(new Set(plan.tensors.map(({ cast }) => cast))).toContain("int4:group-32");
    expect(Math.abs(Math.log(measured / predicted))).toBeLessThan(Math.log(1.45));
    await command("cast", join(folder, "llama"), "--plan", join(folder, "generate.json"), "-o", join(folder, "small/"));
    const unseen = Number((await runPython(PROGRAMS, "unseen_error", folder)).stdout);
    expect(Math.abs(Math.log(unseen / measured))).toBeLessThan(Math.log(1.5));
  });

  test("experts that transformers joins are planned under their names in the file", async () => {
    const plan = await planOf("experts", "mixture", "--bits", "4.5");
    const experts = plan.tensors.filter(({ name }) => name.includes(".experts."));
    expect(experts.map(({ cast }) => cast)).toEqual(Array(12).fill("int4:group-32"));
    expect(Math.abs(Math.log(plan.outputError.measured / plan.outputError.predicted))).toBeLessThan(Math.log(1.45));
  });

  test("one input, repeated beside another model, is not held out, and its error is that of cast's file", async () => {
    const plan = await planOf("repeat", "net.pt", "--bits", "6");
    await command(
      "cast",
      join(folder, "net.pt"),
      "--plan",
      join(folder, "repeat.json"),
      "-o",
      join(folder, "net.safetensors"),
    );
    const error = Number((await runPython(PROGRAMS, "repeated_error", folder)).stdout);
    expect(plan.outputError).toMatchObject({ measured: expect.closeTo(error, 5), heldOut: false });
    expect(Math.abs(Math.log(error / plan.outputError.predicted))).toBeLessThan(Math.log(1.45));
  });

  test("a program that trains is ended, and the file that it saves over is put back", async () => {
    const trained = readFileSync(join(folder, "net.pt"));
    expect((await planOf("train", "net.pt", "--bits", "6")).program).toMatchObject({ learntFrom: 1, measuredOn: 2 });
    expect(readFileSync(join(folder, "net.pt"))).toEqual(trained);
  });

  test.each([
    ["tuned", /other values than the file for 1 tensor: "2.weight"/],
    ["by_name", /forward method of "Sequential" by name/],
    ["raises", /ZeroDivisionError.*failed with exit code 1, so there is no plan/s],
  ])("the program %j is refused", async (program, message) => {
    expect(await planWith(program, "net.pt")).toEqual({ code: 2, stderr: expect.stringMatching(message) });
  });
});
