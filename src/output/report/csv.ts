/** One row for each tensor in each cast. A figure that does not exist is an empty cell. */
import type { Report } from "../../report/schema.js";
import { spelledOut } from "../../support/text.js";

const TENSOR_COLUMNS = ["count", "nonzero", "zeros", "nan", "inf", "minAbs", "maxAbs", "rms"] as const;
const CAST_COLUMNS = ["verdict", "overflow", "underflow", "subnormal"] as const;
const ERROR_COLUMNS = { l2Error: "l2", l2IfFlushed: "l2IfFlushed", meanError: "mean", maxError: "max" } as const;

/** A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
function textCell(text: string): string {
  const inert = spelledOut(text)
    .replace(/^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]/, "'$&")
    .replace(/;(?=\s*[=+\-@])/g, ";'");
  return /[",;]|^\s|\s$/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export function* renderCsv({ tensors, casts }: Report): Generator<string> {
  yield `${["file", "name", "dtype", "shape", "role", ...TENSOR_COLUMNS, "cast", ...CAST_COLUMNS, ...Object.keys(ERROR_COLUMNS), "step"]}\n`;
  for (const tensor of tensors) {
    const texts = [tensor.file, tensor.name, tensor.dtype, tensor.shape.join("x"), tensor.role].map(textCell);
    const start = [...texts, ...TENSOR_COLUMNS.map((column) => tensor[column])].join(",");
    for (const { id } of casts) {
      const stats = tensor.casts[id];
      const errors = Object.values(ERROR_COLUMNS).map((column) => stats.error?.[column]);
      yield `${[start, id, ...CAST_COLUMNS.map((column) => stats[column]), ...errors, tensor.step].join(",")}\n`;
    }
  }
}
