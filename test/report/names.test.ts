/** Each rule on names holds in every command, since there is only one of it. */
import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { expect, test } from "vitest";
import { folderWith, npy, safetensors } from "../support/files.js";
import { cli, findingCodes, noise, scan } from "../support/product.js";
import { storedTensors } from "../support/writers.js";

test.each([
  ["writer1/grads.npy", "writer2/grads.npy"],
  ["grads_timestep5.npy", "grads_timestep6.npy"],
])("%s and %s are no steps, so one loss scale must suit both", async (large, small) => {
  const { advice } = await scan(folderWith({ [large]: npy(noise(500, 100)), [small]: npy(noise(500, 1e-12)) }));
  expect([advice.steps, advice.recommended.cast]).toEqual([undefined, "bf16"]);
});

test("a run's setting in a file's name does not make gradients of its weights", async () => {
  const { tensors, advice } = await scan(folderWith({ "model_grad_accum4.npy": npy(noise(500, 1)) }));
  expect([tensors[0].role, advice.lossScale]).toEqual(["weights", null]);
});

test.each([
  ["optim.mu.w", "optim.nu.w"],
  ["0.trace.w", "optim.sum.w"],
  ["state.w.square_avg", "state.w.acc_delta"],
])("updates leaves out %s and %s, which scan knows to be state", async (first, second) => {
  // BF16's step at 1 is 2^-7, so it loses every one of the weight's updates, and none of the state's.
  const checkpoint = (weight, state) =>
    safetensors({ "params.w": Array(64).fill(weight), [first]: noise(64, state), [second]: noise(64, state) });
  const folder = folderWith({ "step1.safetensors": checkpoint(1, 1), "step2.safetensors": checkpoint(1.0001, 3) });
  const paths = [1, 2].map((step) => `${folder}/step${step}.safetensors`);
  const { json } = await cli(["updates", ...paths, "-f", "bf16", "--json"]);
  const { tensors } = await scan(paths[0]);
  expect(json.tensors.map(({ name }) => name)).toEqual(["params.w"]);
  expect(tensors.filter(({ role }) => role !== "optimizer-state").map(({ name }) => name)).toEqual(["params.w"]);
});

test.each([
  ["state.0.exp_avg_sq", true],
  ["opt_state.0.nu.w", true],
  ["optim.nu.w", true],
  ["params.nu.kernel", false],
])("scan and cast agree on whether %s is a second moment: %s", async (name, isMoment) => {
  const folder = folderWith({ "in.safetensors": safetensors({ [name]: [1e-12, 1e-3], "params.w": [1, 2] }) });
  const input = `${folder}/in.safetensors`;
  const { json } = await cli(["cast", input, "--to", "fp16", "-o", `${folder}/out.safetensors`, "--json"]);
  expect(findingCodes(await scan(input)).includes("second-moment-underflow")).toBe(isMoment);
  expect(json.tensors.find((tensor) => tensor.name === name).cast).toBe(isMoment ? null : "fp16");
});

test("plan pairs a gradient that is named through activation checkpointing", async () => {
  const matrix = (name, seed) => storedTensors({ [name]: ["F32", [8, 32], noise(256, 1, seed)] });
  const folder = folderWith({
    "model.safetensors": matrix("layers.0.fc.weight", 1),
    "grads.safetensors": matrix("layers.0._checkpoint_wrapped_module.fc.weight", 2),
  });
  const { json } = await cli([
    "plan",
    `${folder}/model.safetensors`,
    "--gradients",
    `${folder}/grads.safetensors`,
    "--bits",
    "12",
    "--json",
  ]);
  expect(json.tensors).toMatchObject([{ name: "layers.0.fc.weight", cast: expect.any(String) }]);
});

test.each(["onnx", "gguf"])("a voice's settings beside its %s model are passed over", async (extension) => {
  const [model] = readdirSync(`fixtures/containers/${extension}`).filter((file) => file.endsWith(`.${extension}`));
  const settings = { inference: { noise_scale: 0.667 }, phoneme_id_map: { a: [14], b: [15, 16] } };
  const folder = folderWith({
    [`voice.${extension}`]: readFileSync(`fixtures/containers/${extension}/${model}`),
    [`voice.${extension}.json`]: JSON.stringify(settings),
  });
  const { tensors } = await scan(folder);
  expect(new Set(tensors.map(({ file }) => extname(file)))).toEqual(new Set([`.${extension}`]));
});
