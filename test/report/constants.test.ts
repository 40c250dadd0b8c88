import { expect, test } from "vitest";
import { constantKind, constantOf } from "../../src/report/constants.js";

test.each([
  ["model.layers.0.self_attn.rotary_emb.inv_freq", "rotary frequencies"],
  ["rope_freqs.weight", "rotary frequencies"],
  ["attn.rotary_emb.positions", "positions"],
  ["sqrt_one_minus_alphas_cumprod", "noise schedules"],
  ["model.layers.3.mlp.gate.e_score_correction_bias", "router biases"],
  ["model.layers.3.mlp.router.bias", "router biases"],
  ["layer1.0.bn1.running_var", "running variances"],
  ["batch_stats.BatchNorm_0.var", "running variances"],
  ["backbone.layers.0.mixer.A_log", "state-space decays"],
  ["norm.eps", "epsilons"],
  ["/encoder/layer.0/output/LayerNorm/Constant_1_output_0", "epsilons"],
  ["/encoder/layer.0/attention/self/Constant_4_output_0", "graph constants"],
  ["transformer.h.0.attn.masked_bias", "masks"],
  ["model.layers.0.self_attn.k_scale", "quantisation scales"],
  ["decoder.embed_positions.weight", undefined],
  ["model.layers.3.mlp.gate_proj.bias", undefined],
  ["model.layers.3.mlp.gate.weight", undefined],
  ["params.LayerNorm_0.scale", undefined],
  ["optimizer.state.bn.running_var.exp_avg", undefined],
])("%s is %s", (name, kind) => {
  expect(constantKind(name)).toBe(kind);
});

test("a lone value of an ONNX graph is a constant under any name, and a matrix is not", () => {
  expect(constantOf({ file: "m.onnx", name: "val_12", count: 1 })).toBe("graph constants");
  expect(constantOf({ file: "m.onnx", name: "val_13", count: 64 })).toBeUndefined();
  expect(constantOf({ file: "m.safetensors", name: "head.bias", count: 1 })).toBeUndefined();
});
