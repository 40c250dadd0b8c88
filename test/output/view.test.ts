import { expect, test } from "vitest";
import { markdownOf } from "../../src/output/markdown.js";
import { terminalOf } from "../../src/output/terminal/view.js";
import { gateOf } from "../../src/output/view.js";
import { NO_PAINT } from "../support/product.js";

const sentence = (word) => `${Array(10).fill(word).join(" ")}.`;
const FAULTS = Array.from({ length: 12 }, (_, index) => `fault ${index}`);
const VIEW = {
  title: "model",
  facts: "2 tensors",
  tone: "bad",
  headline: sentence("answer"),
  details: ["first", "second", "third", "fourth"].map(sentence),
  listings: [{ headings: ["Tensor", "Error"], rows: [["a|b", "1"]], rest: 1 }],
  gate: gateOf(FAULTS, 10),
  notes: ["Covered.", undefined],
};

test.each([80, 100])("at %d columns an answer has at most three lines, and the rest follows the table", (width) => {
  const text = [...terminalOf(VIEW, { width, all: false, paint: NO_PAINT })].join("");
  const [, gate, answer, table] = text.split("\n\n");
  expect(answer.split("\n")).toHaveLength(3);
  expect(table).toMatch(/^ {2}Tensor.*1 more with --all/s);
  for (const detail of VIEW.details) expect(text.replace(/\s+/g, " ")).toContain(detail);
  expect(gate).toMatch(/Gate failed: 12 violations.*fault 9\n {2}2 more with --all/s);
});

test("Markdown says all that the terminal does, and the warnings", () => {
  const [text] = markdownOf(VIEW, (view) => view, [{ file: "f", code: "c", message: "odd" }]);
  for (const part of [
    VIEW.headline,
    ...VIEW.details,
    "- fault 9\n- and 2 more",
    "| a\\|b | 1 |",
    "Warning: f: odd",
    "Covered.",
  ])
    expect(text).toContain(part);
});
