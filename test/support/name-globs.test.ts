import { expect, test } from "vitest";
import { globMatcher } from "../../src/support/name-globs.js";

const NAMES = [
  "fc.weight",
  "layers.0.fc.bias",
  "layers/1/fc.bias",
  ".hidden.bias",
  "a/../b",
  "two\nlines.bias",
  "w[0].x",
];

test.each([
  ["*", NAMES],
  ["*.bias", ["layers.0.fc.bias", "layers/1/fc.bias", ".hidden.bias", "two\nlines.bias"]],
  ["layers?[01]*", ["layers.0.fc.bias", "layers/1/fc.bias"]],
  ["layers.{0..3}.**", ["layers.0.fc.bias"]],
  ["{fc.*,*b}", ["fc.weight", "a/../b"]],
  ["w[0].x", ["w[0].x"]],
  ["{*a1*,*a2*,*a3*,*a4*,*weight*}", ["fc.weight"]],
])("%s selects its names", async (glob, expected) => {
  expect(NAMES.filter(await globMatcher(glob))).toEqual(expected);
});

test("a pattern of over six stars is refused", async () => {
  await expect(globMatcher("*a*a*a*a*a*a*")).rejects.toThrow("over 6 stars");
});
