import { expect, test } from "vitest";
import { guessRole } from "../../src/model/roles.js";
import { findingCodes, scan } from "../support/product.js";

test.each([
  ["x.pt", "optimizer.state.0.exp_avg", "optimizer-state"],
  ["grads.npz", "momentum_buffer", "optimizer-state"],
  ["x.pt", "optim.state.0.grad_avg", "optimizer-state"],
  ["x.pt", "state.3.sum", "optimizer-state"],
  ["x.msgpack", "0.nu.params.Dense_0.kernel", "optimizer-state"],
  ["x.msgpack", "opt_state.0.mu.Dense_0.bias", "optimizer-state"],
  ["m.keras", "optimizer.vars.2", "optimizer-state"],
  ["m.h5", "optimizer_weights.Adam.dense.kernel.m:0", "optimizer-state"],
  ["vae.pt", "mu.weight", "weights"],
  ["vae.msgpack", "params.mu.kernel", "weights"],
  ["model_and_optimizer.pt", "model.fc.weight", "weights"],
  ["optimized.pt", "fc.weight", "weights"],
  ["adagrad.pt", "fc.weight", "weights"],
  ["x.pt", "gradient_head.weight", "weights"],
  ["x.pt", "grad_norm_layer.weight", "weights"],
  ["x.pt", "pooler.activation.weight", "weights"],
  ["Llama-Gradient-1048k.safetensors", "lm_head.weight", "weights"],
  ["model.safetensors", "pos", "weights"],
  ["Activation-Grads.npz", "0", "activation-gradients"],
  ["x.pt", "activation_grads.fc", "activation-gradients"],
  ["grads.npz", "fc.weight", "gradients"],
  ["weight-grads.pt", "mlp.activation.weight", "gradients"],
  ["x.pt", "grads.fc.weight", "gradients"],
  ["x.pt", "fc.weight.grad", "gradients"],
  ["x.pt", "fc.wgrad", "gradients"],
  ["fc1Grads10.npy", "fc1Grads10", "gradients"],
  ["fc_gradient_10.npy", "fc_gradient_10", "gradients"],
  ["activations.npz", "fc", "activations"],
  ["model_grad_accum4.npy", "model_grad_accum4", "weights"],
  ["llama-gradClip1.0.pt", "fc.weight", "weights"],
  ["grads_grad_accum4.pt", "fc.weight", "gradients"],
  ["grad_accum_step10.pt", "fc.weight", "gradients"],
  ["x.pt", "exp_avg_sq.fc.weight", "optimizer-state"],
  ["gradients/x.npy", "x", "unknown"],
])("in %s, %s is guessed to be %s", (file, name, role) => {
  expect(guessRole({ file, name })).toBe(role);
});

test("a momentum encoder's weights decide the choice", async () => {
  const { advice, tensors } = await scan("fixtures/advice/moco.pt");
  expect([advice.recommended.cast, new Set(tensors.map(({ role }) => role))]).toEqual(["bf16", new Set(["weights"])]);
});

test("RMSprop's grad_avg is optimizer state", async () => {
  const { tensors } = await scan("fixtures/advice/rmsprop.pt", { include: "*grad_avg" });
  expect(tensors.map(({ role }) => role)).toEqual(Array(4).fill("optimizer-state"));
});

test("DeepSpeed's master weights are weights, and the FP32 copy that one would ask for", async () => {
  const report = await scan("fixtures/advice/deepspeed", { formats: "bf16", check: true });
  expect(
    report.tensors
      .filter(({ dtype }) => dtype === "float32")
      .map(({ role }) => role)
      .sort(),
  ).toEqual(["optimizer-state", "optimizer-state", "weights"]);
  expect(findingCodes(report)).not.toContain("already-narrow");
  expect(report.gate.passed).toBe(true);
});
