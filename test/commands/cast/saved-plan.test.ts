import { expect, test } from "vitest";
import { openPlan } from "../../../src/commands/cast/saved-plan.js";
import { planSchema } from "../../../src/commands/plan/schema.js";
import { fileWith, readJson } from "../../support/files.js";

const planOf = (...tensors) => JSON.stringify({ schemaVersion: 1, tensors });

test("a plan by hand needs only names and casts, and may be saved as Windows saves it", async () => {
  const text = planOf({ name: "a", cast: "NVFP4" }, { name: "b", cast: null });
  const { tensors } = await openPlan(fileWith("plan.json", Buffer.from(`\ufeff${text}\r\n`, "utf16le")));
  expect(tensors.map(({ name, cast }) => [name, cast?.id])).toEqual([
    ["a", "nvfp4"],
    ["b", undefined],
  ]);
});

test.each([
  ["not JSON", "\x93NUMPY", /is not a precision-scan plan/],
  ["other JSON", '{"a": 1}', /is not a precision-scan plan/],
  ["a plan in a Markdown fence", `\`\`\`json\n${planOf()}\n\`\`\``, /does not start with \{/],
  ["a version in quotes", '{"schemaVersion": "1"}', /"schemaVersion" that is a number/],
  ["a second cast in one entry", planOf({ name: "a", cast: "bf16" }).replace("}", ', "cast": null}'), /"cast" twice/],
  ["a report", '{"schemaVersion": 1, "advice": {}}', /is a scan's report, and not a plan/],
  ["a later version", '{"schemaVersion": 2}', /has schema version 2.*\nUpgrade/],
  ["a cut file", planOf({ name: "a", cast: "bf16" }).slice(0, -9), /is cut short/],
  ["a tensor with no cast field", planOf({ name: "a" }), /damaged plan: tensors.0.cast/],
  ["an unknown cast", planOf({ name: "a", cast: "nvfp5" }), /cast for "a": unknown format "nvfp5"/],
  ["a plan without --bits", planOf({ name: "a", cast: null }), /gives no tensor a cast/],
  ["a name twice", planOf({ name: "a", cast: "bf16" }, { name: "a", cast: "fp16" }), /lists "a" twice/],
])("%s is refused", async (_, text, message) => {
  await expect(openPlan(fileWith("plan.json", text))).rejects.toThrow(message);
});

test("a plan of version 1 opens, and still fits the schema", async () => {
  const path = "fixtures/frozen/version-1/plan.json";
  const plan = await openPlan(path);
  const castOf = (name) => plan.tensors.find((tensor) => tensor.name === name).cast?.id;
  expect(["lm_head.weight", "model.layers.1.mlp.up_proj.weight", "model.norm.weight"].map(castOf)).toEqual([
    "fp8-e4m3:per-row",
    "nvfp4",
    undefined,
  ]);
  expect(planSchema.parse(readJson(path)).for).toBe("compressed-tensors");
  expect(planSchema.safeParse(readJson(path)).error).toBeUndefined();
});
