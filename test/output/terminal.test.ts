import stringWidth from "string-width";
import { expect, test, vi } from "vitest";
import { shortened } from "../../src/output/terminal/short-names.js";
import { fileWith, npy, safetensors } from "../support/files.js";
import { hostileFile } from "../support/hostile.js";
import { cli, noise } from "../support/product.js";

const CHECKPOINT = "fixtures/samples/neural-field/checkpoint.pt";
const ESCAPE = "\x1b[";

for (const columns of [80, 100]) {
  test.each([
    ["a checkpoint", () => [CHECKPOINT, "--check", "--all"]],
    [
      "many recipes",
      () => ["fixtures/grads.npy", "-f", "fp8-e4m3fnuz:toward-zero:per-tensor,mxfp8:round-up,nvfp4,fp8-e5m2"],
    ],
    ["long and wide names", () => [hostileFile(), "--check"]],
    ["a huge range", () => [fileWith("x.json", "[5e-324, 1.7e308]")]],
    ["formats", () => ["formats"]],
    ["explain", () => ["explain", "-1e-8", "3.4e38", "-f", "fp32,fp16,fp4"]],
    ["updates", () => ["updates", CHECKPOINT]],
    ["matmul", () => ["matmul", "fixtures/grads.npy", `${CHECKPOINT}::model.4.weight`]],
    ["help", () => ["--help"]],
  ])(`the output for %s keeps within ${columns} columns`, async (_, words) => {
    const { stdout } = await cli(words(), { terminal: { columns } });
    expect(stdout.length).toBeGreaterThan(200);
    expect(stdout.split("\n").filter((line) => stringWidth(line) > columns)).toEqual([]);
  });
}

test("no format is called exact for a file of nothing but NaN", async () => {
  const { stdout } = await cli([fileWith("x.json", "[NaN, NaN]")]);
  expect(stdout).toContain("No format is recommended while the input holds NaN.");
  expect(stdout).not.toContain("exact");
});

test("formats are ranked by their errors unless they all overflow", async () => {
  const path = fileWith("x.json", "[1.01, 70000]");
  expect((await cli([path, "-f", "fp16,e8m2"])).stdout).toContain("Error against bits");
  expect((await cli([path, "-f", "fp16,fp8-e5m2"])).stdout).not.toContain("Error against bits");
});

test("NaN in the input comes before everything else", async () => {
  expect((await cli([fileWith("x.json", "[1, NaN, Infinity]")])).stdout).toMatch(
    /^The input already holds 1 NaN and 1 Inf.*the first NaN is at \[1\]/,
  );
});

test("a row's scale counts toward the bits, and so toward the choice", async () => {
  // A row of 64 has one scale of 32 bits, or two of 8: 8.5 bits a value against 8.25. At 256 it is 8.125.
  const answer = async (length, ...words) => {
    const path = fileWith("weights.npy", npy(noise(4 * length, 1), [4, length]));
    return (await cli([path, "-f", "mxfp8,fp8-e4m3:per-row", "--budget", "10%", ...words])).stdout;
  };
  expect(await answer(64)).toMatch(/Use MXFP8.*Bits per value.*per-row +8\.5 /s);
  expect(await answer(256)).toMatch(/Use FP8.*Bits per value.*per-row +8\.13 /s);
  expect(JSON.parse(await answer(64, "--json"))).toMatchObject({
    casts: [{ bitsPerValue: 8.25 }, { bitsPerValue: 8 }],
    advice: { plan: [{ cast: "mxfp8" }] },
  });
});

test("with one cast the answer is its verdict and headroom", async () => {
  expect((await cli([fileWith("x.json", "[0.1, 1000]"), "-f", "fp16"])).stdout).toMatch(
    /FP16 fits, with an L2 error of .*, and 64x of headroom/,
  );
});

test("when nothing qualifies, it says why and ranks the casts", async () => {
  // Its rows of 3 values each take a scale of 8 bits.
  const { stdout } = await cli(["fixtures/grads.npy", "-f", "mxfp4,mxfp8"]);
  expect(stdout).toMatch(/No selected format .* 0.5% error budget.*Error against bits.*MXFP8 +10.7.*MXFP4 +6.67/s);
});

test("a clean file gets a short report that promises nothing", async () => {
  const { stdout, stderr } = await cli([fileWith("weights.npy", npy(noise(4000, 0.05)))]);
  expect(stdout.split("\n").length).toBeLessThan(26);
  expect(stdout).toContain("Use FP16: every tensor fits");
  expect(stdout + stderr).not.toMatch(/safe|^ {2}! |warning/im);
});

test("the ten worst tensors are listed, and every one with --all", async () => {
  const path = fileWith(
    "m.bin",
    safetensors(
      Object.fromEntries(Array.from({ length: 150 }, (_, index) => [`t${index}`, noise(99, 1e-5 / (1 + index))])),
    ),
  );
  const rowsOf = async (...flags) => (await cli([path, "-f", "fp16", ...flags])).stdout.match(/^ {2}t\d+/gm);
  expect([(await rowsOf()).length, (await rowsOf())[0], (await rowsOf("--all")).length]).toEqual([
    10,
    expect.stringMatching(/t14\d/),
    150,
  ]);
});

test("a name cannot act on the terminal", async () => {
  const { stdout } = await cli([hostileFile(), "--check", "--all"]);
  expect(stdout).toContain("\\x1b[2J\\x9b\\x00line\\x0abreak\\u202e");
  expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
});

test.each([
  [{}, false, false],
  [{}, true, true],
  [{ NO_COLOR: "1" }, true, false],
  [{ FORCE_COLOR: "1" }, false, true],
])("with %j, and a terminal: %s, colour is %s", async (env, isTTY, coloured) => {
  expect((await cli(["fixtures/grads.npy"], { env, terminal: { isTTY } })).stdout.includes(ESCAPE)).toBe(coloured);
});

test("a long scan shows progress on a terminal's stderr, and then clears it", async () => {
  let now = 0;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => {
    now += 500;
    return now;
  });
  const [shown, piped] = [await cli([CHECKPOINT], { terminal: { isTTY: true } }), await cli([CHECKPOINT])];
  clock.mockRestore();
  expect(shown.stderr).toMatch(/█+░* \d+%/);
  expect([shown.stderr.endsWith(`\r${ESCAPE}K`), piped.stderr]).toEqual([true, ""]);
});

test("a loss scale is hinted at only when every tensor might be a gradient", async () => {
  const hinted = async (text) => (await cli([fileWith("x.json", text)])).stdout.includes("If these are gradients");
  expect([await hinted('{"a": [1e-9]}'), await hinted('{"a": [1], "weight": [1e9]}')]).toEqual([true, false]);
});

test("a cast that would spoil a mask is not said to change nothing", async () => {
  const { stdout } = await cli([fileWith("mask.json", "[0, 1, -Infinity]"), "-f", "fp8-e4m3,fp16"]);
  expect(stdout).toMatch(/Use FP16: no finite value changes.*FP8-E4M3 would turn the Inf in "mask" into NaN/s);
});

test("the table shows what the headline rests on, with optimizer state and FP16 unscaled apart", async () => {
  expect((await cli([CHECKPOINT])).stdout).toMatch(
    /Use FP16.*\n {2}FP16 +fits .*The optimizer's 12 tensors are left out/s,
  );
  expect((await cli(["fixtures/grads.npy"])).stdout).toMatch(
    /\n {2}FP16 at 2\^19 +fits .*\n {2}FP16 unscaled +degraded/,
  );
});

test("a failed gate comes before the advice", async () => {
  expect((await cli(["fixtures/grads.npy", "--check"])).stdout).toMatch(
    /^grads.npy.*\n\nGate failed.*\n {2}--scale \d+ would pass/,
  );
});

test("repeated layers fold into one row", async () => {
  const layers = Array.from({ length: 10 }, (_, layer) => [`layers.${layer + 2}.mlp.up_proj.weight`, [1e9]]);
  const { stdout } = await cli([fileWith("m.safetensors", safetensors(Object.fromEntries(layers))), "-f", "fp16"]);
  expect(stdout).toMatch(/\n {2}layers.\{2-11\}.mlp.up_proj.weight +overflow +10 /);
});

test("a shortened name keeps what tells it from its neighbours", async () => {
  const names = ["self_attn.q", "self_attn.k", "cross_attn.q"].flatMap((part) =>
    [3, 17].map(
      (layer) =>
        `base_model.model.language_model.model.decoder.layers.${layer}.${part}.lora_adapter_a.default_adapter.weight`,
    ),
  );
  const path = fileWith("m.safetensors", safetensors(Object.fromEntries(names.map((name) => [name, [1e9]]))));
  const rows = (await cli([path, "-f", "fp16", "--all"], { terminal: { columns: 80 } })).stdout.match(/^ {2}\S*…\S*/gm);
  expect(rows.map((row) => row.match(/\d+|\w+_attn|\b[qk]\b/g).join("."))).toEqual(
    names.map((name) => /\d+\.\w+\.[qk]/.exec(name)[0]),
  );
});

test("names that differ only in a common component do not shorten to the same", async () => {
  const names = ["student_of_the_second_stage", "teacher_of_the_second_stage"].flatMap((model) =>
    ["query", "key", "value"].map((part) => `${model}.the_${part}_side_of_the_attention.${part}_projection_weights`),
  );
  const path = fileWith("m.safetensors", safetensors(Object.fromEntries(names.map((name) => [name, [1e9]]))));
  const rows = (await cli([path, "-f", "fp16", "--all"], { terminal: { columns: 80 } })).stdout.match(/^ {2}\S*…\S*/gm);
  expect(new Set(rows).size).toBe(names.length);
});

test("a shortened name differs from the others in more than an ellipsis for a dot", () => {
  const endings = ["output.dense.weight", "attention.output.dense.weight", "attention.self.query.bias"];
  const names = [...endings, "attention.self.value.bias"].map((ending) => `encoder.layer.{0-11}.${ending}`);
  expect(shortened(names, 27)[1]).toContain("attention");
});

test("a shortened name keeps a word beside its number", () => {
  const names = ["post_attention_layernorm", "mlp"].map((layer) => `model.layers.0.${layer}.weight`);
  expect(shortened(names, 24)[0]).toContain("layernorm");
});

test.each([70, 80])("at %i columns the title does not break inside the range", async (columns) => {
  const { stdout } = await cli(["fixtures/samples/char-gpt/weight-grads.npz"], { terminal: { columns } });
  expect(stdout).toMatch(/\|x\| \S+ to \S+/);
});

test("counts in the billions leave the formats one table", async () => {
  const report = (await cli(["fixtures/grads.npy", "-f", "fp16,fp8-e4m3:per-tensor,mxfp4", "--json"])).stdout;
  const counts = /("(?:count|nonzero|overflow|underflow|subnormal|-\d+)":[1-9]\d*)/g;
  const { stdout } = await cli(["report", fileWith("r.json", report.replace(counts, "$1000000"))]);
  expect(stdout).toMatch(/Format +Verdict +Overflow +Underflow +Subnormal +L2 error +Mean +Max\n/);
});

test("a run shows its windows and its forward pass, with the first overflow marked", async () => {
  expect((await cli(["fixtures/recordings/healthy-bf16"])).stdout).toMatch(/\n {2}4 +2\^\S+ to 2\^\d+ +·+━+!+/);
  const lines = (await cli(["fixtures/recordings/overflow-bf16"])).stdout.split("\n");
  const ceiling = lines.find((line) => line.startsWith("  65504"));
  expect(lines.find((line) => line.trim() === "^").indexOf("^")).toBe(ceiling.indexOf("!"));
});

test("a plan by tensor is only for weights, and leaves 8 bits and fewer to plan", async () => {
  const textOf = async (...words) => (await cli(words)).stdout;
  expect(await textOf("fixtures/grads.npy")).not.toContain("Plan by tensor");
  expect(await textOf(CHECKPOINT)).toContain("Plan by tensor");
  expect(await textOf(CHECKPOINT, "-f", "bf16,mxfp8")).toContain('"precision-scan plan"');
});

test.each([80, 100])(
  "at %i columns an answer is three lines at most, and what has no room follows the table",
  async (columns) => {
    const blocksOf = async (input) =>
      (await cli([input], { terminal: { isTTY: true, columns }, env: { NO_COLOR: "1" } })).stdout.split("\n\n");
    const gradients = await blocksOf("fixtures/samples/char-gpt");
    for (const [, answer] of [gradients, await blocksOf("fixtures/grads.npy")])
      expect(answer.split("\n").length).toBeLessThanOrEqual(3);
    expect(gradients.join(" ").replace(/\s+/g, " ")).toMatch(/overflows above 2\^20.*Not covered: the forward pass\./);
  },
);

test("a run's headroom is a whole sentence", async () => {
  const { stdout } = await cli(["fixtures/recordings/healthy-bf16", "-f", "fp16"]);
  expect(stdout.replace(/\s+/g, " ")).toMatch(/Every result is in range for FP16 [^,]*, with \S+ of headroom/);
});
