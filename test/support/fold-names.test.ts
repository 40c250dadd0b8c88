import { expect, test } from "vitest";
import { foldNames } from "../../src/support/fold-names.js";

test("repeated layers fold into one name, in the order of the first", () => {
  const layers = [2, 3, 4, 11, 10].map((layer) => `layers.${layer}.mlp.up_proj`);
  expect(foldNames(["embed", ...layers, "layers.0.fc1", "layers.0.fc2", "Dense_0.kernel", "Dense_1.kernel"])).toEqual([
    "embed",
    "layers.{2-4,10-11}.mlp.up_proj",
    "layers.0.fc1",
    "layers.0.fc2",
    "Dense_{0-1}.kernel",
  ]);
});

test("a folded name stands for no name that was not given", () => {
  expect(foldNames(["l.0.e.0", "l.0.e.1", "l.1.e.0", "l.1.e.1", "l.2.e.0"])).toEqual(["l.{0-1}.e.{0-1}", "l.2.e.0"]);
});
