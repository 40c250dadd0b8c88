import { expect, test } from "vitest";
import { foldedText } from "../../src/support/fold-names.js";

const LAYERS = [2, 3, 4, 11, 10].map((layer) => `layers.${layer}.mlp.up_proj`);

test("repeated layers fold into one name, in the order of the first", () => {
  expect(foldedText(["embed", ...LAYERS, "layers.0.fc1", "layers.0.fc2", "Dense_0.kernel", "Dense_1.kernel"], 9)).toBe(
    "embed, layers.{2-4,10-11}.mlp.up_proj, layers.0.fc1, layers.0.fc2 and Dense_{0-1}.kernel",
  );
});

test("a folded name stands for no name that was not given", () => {
  expect(foldedText(["l.0.e.0", "l.0.e.1", "l.1.e.0", "l.1.e.1", "l.2.e.0"])).toBe("l.{0-1}.e.{0-1} and l.2.e.0");
});

test("what is left out is counted in names, and not in folded ones", () => {
  expect(foldedText(["embed", ...LAYERS], 1)).toBe("embed and 5 more");
});
