import { expect, test } from "vitest";
import { siblingPath } from "../../src/inputs/files/parts.js";
import { matchTensors } from "../../src/inputs/matching.js";

const namesMatched = (left, right) => {
  const tensorsOf = (file, names) => names.map((name) => ({ file, name }));
  return [...matchTensors(tensorsOf("a.pt", left), tensorsOf("b.pt", right))].map((pair) =>
    pair.map(({ name }) => name),
  );
};

test("a wrapper's prefix does not keep two tensors apart", () => {
  expect(namesMatched(["fc.weight", "net.fc.bias"], ["module._orig_mod.fc.weight", "net._orig_mod.fc.bias"])).toEqual([
    ["fc.weight", "module._orig_mod.fc.weight"],
    ["net.fc.bias", "net._orig_mod.fc.bias"],
  ]);
});

test.each([
  "layers.0._checkpoint_wrapped_module.fc.weight",
  "_fsdp_wrapped_module.layers.0._fsdp_wrapped_module._checkpoint_wrapped_module.fc.weight",
  "_forward_module.model.layers.0.fc.weight",
])("%s is the weight that was wrapped", (wrapped) => {
  expect(namesMatched(["layers.0.fc.weight", "layers.0.my_module.fc.weight"], [wrapped, "x"])).toEqual([
    ["layers.0.fc.weight", wrapped],
  ]);
});

test("a prefix is not seen through where it tells tensors apart", () => {
  expect(namesMatched(["w", "model.w"], ["model.w", "x"])).toEqual([["model.w", "model.w"]]);
});

test.each(["../x", "a/../../x", "/etc/x", "C:\\x", "..\\x", "\\\\host\\x"])("a file may not name %s", (path) => {
  expect(() => siblingPath("model/m.onnx", path)).toThrow(/outside its own folder/);
});
