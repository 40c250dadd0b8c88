/** The results in one rank's recording. */

import type { z } from "zod";
import { release, type Source } from "../../bytes/source.js";
import { asUtf8, linesOf } from "../../bytes/text.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { byFrequency, groupBy, isRecord, sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable, quoted } from "../../support/text.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import type { Entry, ReadContext } from "../reader.js";
import { unread } from "../skips.js";
import {
  headerSchema,
  RECORDING_VERSION,
  type Recorded,
  type RecordedStep,
  type Result,
  stepSchema,
} from "./format.js";

function parseLine(line: string, number: number, label: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new InputError(
      `${label} is cut short or damaged: line ${number} is not whole.\nCopy it again, or record again.`,
    );
  }
}

function damaged(label: string, why: string): InputError {
  return new InputError(`${label} is a damaged recording: ${why}.`);
}

function validated<T>(schema: z.ZodType<T>, line: unknown, number: number, label: string): T {
  const { data, error } = schema.safeParse(line);
  if (!error) return data;
  const [{ path, message }] = error.issues;
  throw damaged(label, `on line ${number}, ${printable(`${path.join(".")}: ${message}`)}`);
}

/** What the schema cannot say: that the figures agree. */
function isConsistent({ count, zeros, nan, inf, masked, minAbs, maxAbs, rms, histogram }: Result): boolean {
  const [lowest, ...counts] = histogram;
  const nonzero = sumOf(counts, (inOctave) => inOctave);
  if (counts.some((inOctave) => inOctave < 0) || count !== zeros + nan + inf + masked + nonzero) return false;
  if (nonzero === 0) return maxAbs === 0;
  const highest = lowest + counts.findLastIndex((inOctave) => inOctave > 0);
  return minAbs !== null && minAbs > 0 && rms > 0 && lowest > -1100 && highest === ceilLog2(maxAbs);
}

function checkVersion(header: unknown, label: string): void {
  if (!isRecord(header) || typeof header.version !== "number" || header.version <= RECORDING_VERSION) return;
  throw new InputError(
    `${label} has recording version ${header.version}, and this release reads version ${RECORDING_VERSION}.\nUpgrade precision-scan.`,
  );
}

function* stepsOf(text: Source, context: ReadContext): Generator<RecordedStep> {
  const { label } = text;
  let expected: number[] | undefined;
  let number = 0;
  for (const line of linesOf(text)) {
    number++;
    if (line.trim() === "") continue;
    const data = parseLine(line, number, label);
    if (!expected) {
      checkVersion(data, label);
      const header = validated(headerSchema, data, number, label);
      for (const { code, message } of header.warnings) context.warn(code, message);
      expected = header.steps;
      continue;
    }
    const step = validated(stepSchema, data, number, label);
    const faulty = step.results.find((result) => !isConsistent(result));
    if (faulty) throw damaged(label, `the figures of ${quoted(faulty.name)} on line ${number} do not agree`);
    if (step.step !== expected.shift())
      throw damaged(label, `its header does not have step ${step.step} on line ${number}`);
    yield step;
  }
  if (expected?.length)
    throw new InputError(`${label} is cut short: step ${expected[0]} is missing.\nCopy it again, or record again.`);
}

/** The type of most of the matrix products or, in a model with none, of most of the forward results. */
function productsOf(steps: RecordedStep[]): string {
  const results = steps.flatMap((step) => step.results);
  const products = results.filter(({ product }) => product);
  const telling = products.length > 0 ? products : results.filter(({ role }) => role === "activations");
  const narrow = telling.filter(({ dtype }) => isSixteenBit(dtype));
  const majority = 2 * narrow.length > telling.length ? narrow : telling.filter(({ dtype }) => !isSixteenBit(dtype));
  return byFrequency(majority.map(({ dtype }) => dtype))[0]?.[0] ?? "float32";
}

export async function* recordingEntries(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const text = await asUtf8(source, context);
  const steps: RecordedStep[] = [];
  try {
    let results = 0;
    for (const step of stepsOf(text, context)) {
      results += step.results.length;
      checkLimit(source.label, LIMITS.recordedResults, results);
      steps.push(step);
    }
  } finally {
    release(text);
  }
  const products = productsOf(steps);
  const summaries = steps.flatMap(({ step, lossScale, skipped, results }) =>
    results.map((result, order): Recorded => ({ ...result, step, lossScale, skipped, order, products })),
  );

  for (const [name, recorded] of groupBy(summaries, ({ name }) => name)) yield { name, recorded };
  const unsummarised = groupBy(
    steps.flatMap((step) => step.unread),
    ({ name }) => name,
  );
  for (const [name, [{ reason }]] of unsummarised) yield { name, skip: unread(reason) };
}
