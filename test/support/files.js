import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { rounder } from "../../src/index.js";
import { Inputs } from "../../src/inputs/inputs.js";
import { holding, isTensor } from "../../src/inputs/open-tensors.js";
import { readOptionsOf } from "../../src/options/common.js";
import { countOf, readNumbers } from "../../src/tensor/values.js";
import { bytesOf } from "./writers.js";

export { npy, safetensors } from "./writers.js";

/** Full-size samples and files that others wrote. They are not part of the project, so their tests may be skipped. */
export const OUTSIDE = "../shared";
export const hasOutside = existsSync(`${OUTSIDE}/public/expected.json`);

export function readJson(path) {
  return JSON.parse(readFileSync(path, "utf8"));
}

/** A folder with these files in it, removed when the test ends. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "precision-scan-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function fileWith(name, content) {
  return join(folderWith({ [name]: content }), name);
}

/** Each tensor's values in logical order, and why the other entries are passed over. */
export async function contentsOf(path, options = {}) {
  const inputs = await Inputs.find([path], readOptionsOf(options, {}));
  const [tensors, skipped] = [new Map(), {}];
  for await (const { name, values, skip } of inputs.entries()) {
    if (skip) skipped[name] = skip.reason;
    else {
      const numbers = readNumbers(values, 0, new Float64Array(countOf(values)));
      tensors.set(name, { dtype: values.dtype.name, shape: values.shape, values: [...numbers] });
    }
  }
  return { tensors: Object.fromEntries(tensors), skipped, warnings: inputs.warnings.map(({ code }) => code) };
}

/** Calls `use` with each tensor's `Values` by name, while they are open. */
export function withValues(path, use) {
  return holding(async (holder) => {
    const entries = await holder.entriesOf(await Inputs.find([path], {}));
    return use(Object.fromEntries(entries.filter(isTensor).map(({ name, values }) => [name, values])));
  });
}

/** A library rounds a decoded weight to the model's type. Adding 0 drops the sign of zero, as the fixtures' script does. */
export function digestOf(values, roundedTo) {
  const round = rounder(roundedTo);
  return createHash("sha256")
    .update(bytesOf(Float32Array.from(values, (value) => round(value) + 0)))
    .digest("hex");
}
