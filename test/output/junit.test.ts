import { expect, test } from "vitest";
import { renderJunit } from "../../src/output/report/junit.js";

const named = (count, prefix) =>
  Array.from({ length: count }, (_, index) => ({ file: `${index % 300}.safetensors`, name: `${prefix}.${index}` }));
const xmlOf = ({ tensors, violations, skipped = [] }) =>
  [...renderJunit({ casts: [{ id: "fp16" }, { id: "bf16" }], tensors, skipped, gate: { violations } })].join("");
const overflows = (place) => ({ ...place, cast: "fp16", limit: "overflow", message: "overflow is 1%" });

test("a violation that belongs to no measured tensor is a failed test", () => {
  const packed = { file: "m.safetensors", name: "qweight" };
  const xml = xmlOf({
    tensors: named(1, "w"),
    skipped: [{ ...packed, reason: "GPTQ" }],
    violations: [
      { ...packed, cast: null, limit: "unread", message: "was not read" },
      { file: "old.pt", name: "gone", cast: null, limit: "missing", message: "is missing" },
    ],
  });
  expect(xml).toContain('<testsuites name="precision-scan" tests="4" failures="2" errors="0" skipped="0">');
  expect(xml).toMatch(/name="qweight">\s*<failure type="unread"/);
  expect(xml).toMatch(/name="gone">\s*<failure type="missing"/);
});

test("a large model's passing and skipped tests fold together, and its failures keep their names", () => {
  const tensors = named(89_000, "w");
  const skipped = named(30_000, "ids").map((place) => ({ ...place, reason: "int64" }));
  const xml = xmlOf({ tensors, skipped, violations: [overflows(tensors[88_000])] });
  expect([...xml.matchAll(/<testcase .* name="(.*?)"/g)].map(([, name]) => name)).toEqual([
    "w.88000",
    "88,999 passing tensors",
    "89,000 passing tensors",
    "30,000 members",
  ]);
});

test("the file stays under GitLab's 30 MB when every tensor fails, and counts the rest", () => {
  const tensors = named(140_000, "model.layers.10.mlp.experts.100.down_proj.weight");
  const xml = xmlOf({ tensors, violations: tensors.map(overflows) });
  expect(xml.length).toBeLessThan(30e6);
  expect(xml).toContain("the gate fails 130,000 more");
});
