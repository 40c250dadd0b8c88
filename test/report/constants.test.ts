import { expect, test } from "vitest";
import { constantKind, constantOf } from "../../src/model/constants.js";

test.each([
  ["model.layers.0.self_attn.rotary_emb.inv_freq", "rotary"],
  ["rope_freqs.weight", "rotary"],
  ["attn.rotary_emb.positions", "position"],
  ["sqrt_one_minus_alphas_cumprod", "schedule"],
  ["model.layers.3.mlp.gate.e_score_correction_bias", "router"],
  ["model.layers.3.mlp.router.bias", "router"],
  ["layer1.0.bn1.running_var", "variance"],
  ["batch_stats.BatchNorm_0.var", "variance"],
  ["backbone.layers.0.mixer.A_log", "decay"],
  ["norm.eps", "epsilon"],
  ["/encoder/layer.0/output/LayerNorm/Constant_1_output_0", "epsilon"],
  ["/encoder/layer.0/attention/self/Constant_4_output_0", "literal"],
  ["transformer.h.0.attn.masked_bias", "mask"],
  ["model.layers.0.self_attn.k_scale", "scale"],
  ["decoder.embed_positions.weight", undefined],
  ["model.layers.3.mlp.gate_proj.bias", undefined],
  ["model.layers.3.mlp.gate.weight", undefined],
  ["params.LayerNorm_0.scale", undefined],
  ["optimizer.state.bn.running_var.exp_avg", undefined],
])("%s is %s", (name, kind) => {
  expect(constantKind(name)).toBe(kind);
});

test("a lone value of an ONNX graph is a constant under any name, and a matrix is not", () => {
  expect(constantOf({ file: "m.onnx", name: "val_12", count: 1 })).toBe("literal");
  expect(constantOf({ file: "m.onnx", name: "val_13", count: 64 })).toBeUndefined();
  expect(constantOf({ file: "m.safetensors", name: "head.bias", count: 1 })).toBeUndefined();
});
