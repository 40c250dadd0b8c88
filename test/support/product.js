/** The product as the tests use it. Every report that passes through here is held to the published schema. */
import { Readable, Writable } from "node:stream";
import Ajv from "ajv";
import { expect } from "vitest";
import { run } from "../../src/cli/run.js";
import { scan as scanLibrary } from "../../src/index.js";
import { seededRandom } from "../../src/numerics/random.js";
import { readJson } from "./files.js";
import { spoilKernels } from "./stale-memory.js";

const isReport = new Ajv({ allowUnionTypes: true }).compile(readJson("docs/report.schema.json"));

const isPlan = new Ajv({ allowUnionTypes: true }).compile(readJson("docs/plan.schema.json"));

function validated(result) {
  const isValid = result.kind === "plan" ? isPlan : isReport;
  isValid(JSON.parse(JSON.stringify(result)));
  expect(isValid.errors).toBeNull();
  return result;
}

export async function scan(inputs, options) {
  spoilKernels();
  return validated(await scanLibrary(inputs, options));
}

/** Scans float32 vectors, by name. */
export function scanVectors(vectors, options) {
  return scan(
    Object.entries(vectors).map(([name, values]) => ({ name, data: Float32Array.from(values) })),
    options,
  );
}

function collector(traits) {
  const stream = new Writable({
    write(chunk, _encoding, done) {
      stream.text += chunk;
      done();
    },
  });
  return Object.assign(stream, { text: "" }, traits);
}

/** Runs the command line in this process. `terminal` makes the streams look like one. */
export async function cli(words, { stdin = [], env = {}, terminal } = {}) {
  spoilKernels();
  const [stdout, stderr] = [collector(terminal), collector(terminal)];
  const status = await run({
    argv: ["node", "precision-scan", ...words],
    env,
    stdin: Readable.from(stdin),
    stdout,
    stderr,
  });
  expect(stderr.text).not.toContain("this is a fault");
  const json = words.includes("--json") && status < 2 ? JSON.parse(stdout.text) : undefined;
  return { status, stdout: stdout.text, stderr: stderr.text, json: json?.schemaVersion ? validated(json) : json };
}

/** Expects exit code 2 with nothing on stdout, and gives the message. */
export async function refusal(words, surroundings) {
  const { status, stdout, stderr } = await cli(words, surroundings);
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
  expect(stderr).toMatch(/^error: /);
  return stderr;
}

export function findingCodes(report) {
  return report.advice.findings.map(({ code }) => code);
}

/** Normally distributed values of a given size. */
export function noise(length, size, seed = 1) {
  const random = seededRandom(seed);
  return Float32Array.from(
    { length },
    () => size * Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()),
  );
}

/** Expects every field of `expected`: integers exactly, and other numbers to a relative tolerance. */
export function expectStats(actual, expected, tolerance = 1e-4, path = "") {
  if (typeof expected === "object" && expected !== null) {
    for (const [key, value] of Object.entries(expected)) expectStats(actual?.[key], value, tolerance, `${path}.${key}`);
  } else if (
    typeof expected === "number" &&
    typeof actual === "number" &&
    /\.(l2|l2IfFlushed|mean|max|rms)$/.test(path)
  ) {
    expect(Math.abs(actual - expected), `${path}: ${actual} for ${expected}`).toBeLessThanOrEqual(tolerance * expected);
  } else expect(actual, path).toBe(expected);
}

/** A style's `paint` without colours. */
export const NO_PAINT = { bold: String, dim: String, red: String, yellow: String, green: String };
