/** What a recording, or its baseline, did not judge never counts in its favour. */
import { expect, test } from "vitest";
import { fileWith, folderWith } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";
import { activation, resultOf, runWith, stepLine } from "../../support/recordings.js";

const PRODUCT = activation("fc/mm", 1, { product: true });
const gradient = (size) => resultOf("fc.weight.grad", "gradients", [[size, 4096]]);
const stepOf = (step, result, skipped = false) => stepLine(step, [PRODUCT, result], { skipped });

async function saved(...words) {
  const path = `${folderWith()}/saved.json`;
  await cli([...words, "-f", "fp16", "-o", path]);
  return path;
}

async function gateOf(...words) {
  return (await cli([...words, "-f", "fp16", "--json"])).json.gate;
}

test("an overflow fails a baseline that kept the result in float32", async () => {
  const squares = (dtype) => runWith([stepOf(1, activation("norm/mul", 1e6, { dtype }))]);
  const against = async (dtype) => gateOf(squares("bfloat16"), "--baseline", await saved(squares(dtype)));
  expect((await against("float32")).violations).toMatchObject([{ name: "norm/mul", limit: "baseline" }]);
  expect((await against("bfloat16")).passed).toBe(true);
});

test.each([
  [1, false],
  [1e6, true],
])("a skipped step of the baseline gives way to the next, whose gradient is %d", async (size, passed) => {
  const baseline = await saved(runWith([stepOf(1, gradient(1e6), true), stepOf(2, gradient(size))]), "--scale", "1");
  const gate = await gateOf(runWith([stepOf(1, gradient(1e6))]), "--scale", "1", "--baseline", baseline);
  expect(gate.passed).toBe(passed);
});

test("gradients are unread if every step was skipped, whatever another run has", async () => {
  const skipped = runWith([stepOf(1, gradient(1), true), stepOf(2, gradient(1), true)]);
  const taken = runWith([stepOf(1, gradient(1), true), stepOf(2, gradient(1))]);
  expect(await gateOf(skipped, taken, "--check")).toMatchObject({
    violations: [{ limit: "unread", file: expect.stringContaining(skipped.split(/[\\/]/).at(-1)) }],
    remedy: expect.stringContaining("later steps"),
  });
  expect((await gateOf(skipped, "--check", "--allow-unread")).passed).toBe(true);
});

test.each([
  ["adam-bf16", [{ name: "Adam.step", limit: "baseline" }]],
  ["slow-adam-bf16", []],
  ["own-optimizer-bf16", []],
])("lost updates, against the baseline %s", async (fixture, violations) => {
  const flags = ["-f", "bf16", "--json"];
  const { stdout } = await cli([`fixtures/recordings/${fixture}`, ...flags]);
  const { json } = await cli([
    "fixtures/recordings/slow-adam-bf16",
    ...flags,
    "--baseline",
    fileWith("b.json", stdout),
  ]);
  expect(json.gate.violations).toMatchObject(violations);
});

test("gradients that were saved at a scale of our choosing are not gated as if at the config's", async () => {
  const run = runWith([stepOf(1, gradient(1e-9))]);
  const config = ["--config", fileWith("config.json", '{ "scale": 1, "check": true }')];
  expect(await refusal(["report", await saved(run), ...config])).toContain("the config asks for scale 1");
  expect((await cli(["report", await saved(run, ...config), ...config])).status).toBe(1);
});
