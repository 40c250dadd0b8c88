/** The command around real PyTorch. The replays themselves are tested in python/tests. */
import { describe, expect, test } from "vitest";
import { cli } from "../../support/product.js";
import { lacksTorch, PYTHON, PYTHON_ENV, runPython } from "../../support/python.js";
import { byId } from "../../support/trials.js";

const TIDES = `
import torch
from trials import Tides, hours
torch.manual_seed(0)
model, hour = Tides(), hours()
`;
const trying = (program, ...flags) => cli(["trial", ...flags, "--", PYTHON, "-c", program], { env: PYTHON_ENV });

describe.skipIf(lacksTorch)("an unchanged program (needs PyTorch)", () => {
  test("has the error that it reports, and what it prints to paste gives the error that it promises", async () => {
    const { json, status } = await trying(`${TIDES}model(hour)`, "-f", "bf16:whole", "--check", "--json");
    const { error, blame, fix } = byId(json.trial.recipes)["bf16:whole"];
    expect([status, blame[0].name]).toEqual([1, "input:hour"]);
    const { stdout } = await runPython(
      "-c",
      `${TIDES}
import copy
reference = model(hour)
def error(found):
    print(float((found.float() - reference).norm() / (reference - reference.mean()).norm()))
error(copy.deepcopy(model).bfloat16()(hour.bfloat16()))
${fix.code}
error(model(hour))`,
    );
    const [real, fixed] = stdout.trim().split("\n").map(Number);
    expect(error / real).toBeCloseTo(1, 1);
    expect(fix.error / fixed).toBeCloseTo(1, 1);
  });

  test("that trains is ended after three steps", async () => {
    const training = `${TIDES}
optimizer = torch.optim.Adam(model.parameters(), 1e-5)
for _ in range(10):
    model(hour).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
raise SystemExit("this would have saved a checkpoint")`;
    const { json, status } = await trying(training, "-f", "bf16", "--json");
    expect([status, json.trial.modules[0].calls, json.trial.recommended]).toEqual([0, 3, "bf16:autocast"]);
  });

  test("that calls no module is exit 2", async () => {
    const { status, stderr } = await trying("import torch; torch.ones(2).sum()");
    expect(status).toBe(2);
    expect(stderr).toContain("torch.nn.Module");
  });
});
