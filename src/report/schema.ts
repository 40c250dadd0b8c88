/** The report. Saved ones must open in every later release, so a field may be added only as optional. */

import { z } from "zod";
import { VERDICTS } from "../measure/stats.js";
import { ROLES } from "../model/roles.js";
import { ROUNDINGS } from "../numerics/casts.js";
import { runSchema } from "./recording/schema.js";
import { trialSchema } from "./trial/schema.js";

const count = z.int().nonnegative();
const size = z.number().nonnegative();
const place = { file: z.string().describe("The path as given, with forward slashes."), name: z.string() };

const castStats = z.object({
  verdict: z.enum(VERDICTS),
  overflow: count.describe("Values that round past the largest value, whether or not they are then clamped."),
  underflow: count.describe("Values that round to zero."),
  subnormal: count.describe("Values that round to a subnormal, which flush-to-zero would lose."),
  error: z
    .object({ l2: size, l2IfFlushed: size, mean: size, max: size })
    .nullable()
    .describe("Relative errors. Null when the verdict is overflow."),
  firstOverflow: z.object({ index: z.array(count), value: z.number() }).optional(),
});

const stats = {
  count,
  nonzero: count.describe("Finite values that are not zero. Every share is a share of these."),
  zeros: count,
  nan: count,
  inf: count,
  minAbs: size.nullable(),
  maxAbs: size,
  rms: size,
  histogram: z.record(z.string().regex(/^(0|-?[1-9]\d{0,3})$/), count).describe("Key e counts 2^(e-1) < |x| <= 2^e."),
  casts: z.record(z.string(), castStats).describe("By the cast's id."),
};

const tensorSchema = z.object({
  ...place,
  dtype: z.string(),
  shape: z.array(count),
  quantised: z.string().optional().describe("The scheme, for a tensor that is stored quantised or sparse."),
  storedBytes: count.optional().describe("What such a tensor takes in its file, with its scales or its mask."),
  role: z.enum(ROLES),
  step: count.optional().describe("The training step, from a recording or from the paths of the inputs."),
  scale: z.number().positive().optional().describe("The loss scale that it was cast at, if that is not the report's."),
  estimated: z.boolean().optional().describe("It is from a recording: errors and most counts come from the histogram."),
  keptWide: z.boolean().optional().describe("A float32 result of a 16-bit run: outside the choice and the gate."),
  stepSkipped: z.boolean().optional().describe("A gradient of a step that a GradScaler skipped: outside them too."),
  saturates: z.boolean().optional().describe("A GELU's cubic, whose overflow tanh absorbs: outside them too."),
  scaleUnknown: z.boolean().optional().describe("A gradient that still has an unknown loss scale: it is in no window."),
  negligible: z.boolean().optional().describe("In a long run: whether a bias's gradient is only noise at its step."),
  rank: count.optional().describe("Of several: the first with NaN or Inf, else the largest. `file` is that rank's."),
  masked: count.optional().describe("A recording's mask values, which are in no other figure."),
  site: z.string().optional().describe("The file and line of the code that computed it."),
  ...stats,
  firstNan: z.array(count).optional().describe("The index of its first NaN. A recording does not know it."),
  firstInf: z.array(count).optional().describe("The same for Inf."),
});

const skipped = z.object({
  ...place,
  code: z.string().optional().describe('"unread" stands for floating values that were not measured.'),
  reason: z.string(),
  bytes: count.optional().describe("What unread data takes in its file, where that is known."),
  lossScale: size.optional().describe("The scale that a GradScaler's state records."),
});

const advice = z.object({
  budget: size,
  recommended: z.object({ cast: z.string(), log2LossScale: z.number() }).nullable(),
  storedAs: z.array(z.string()).optional().describe("The schemes of a model that is quantised already."),
  lossScale: z
    .object({
      log2Min: z.int(),
      log2Max: z.int(),
      log2Recommended: z.int(),
      minSetBy: z.string(),
      maxSetBy: z.string(),
    })
    .nullable()
    .describe("The loss scales at which FP16 holds every gradient."),
  steps: z
    .array(
      z.object({
        step: count,
        log2Min: z.int().nullable().describe("Over log2Max if no scale suits the step. Null if it has no gradients."),
        log2Max: z.int().nullable(),
        maxAbs: size,
        nonFinite: count,
      }),
    )
    .optional()
    .describe("Each step's own window, in order, if the tensors have steps."),
  plan: z.array(
    z.object({ ...place, cast: z.string().nullable().describe("Null: keep as stored."), log2LossScale: z.number() }),
  ),
  findings: z.array(
    z.object({ code: z.string(), severity: z.enum(["error", "warning", "info"]), message: z.string() }),
  ),
});

const violation = z.object({
  ...place,
  cast: z.string().nullable().describe("A cast, or a trial's recipe. Null when the fault is in the stored values."),
  limit: z.enum([
    "overflow",
    "underflow",
    "subnormal",
    "l2Error",
    "check",
    "nonFinite",
    "baseline",
    "unread",
    "headroom",
    "missing",
    "lossScale",
    "lostUpdates",
    "optimizerState",
    "outputError",
  ]),
  allowed: size,
  found: size.nullable().describe("Null for the error or the headroom of a cast that overflowed."),
  message: z.string(),
  step: count.optional(),
  site: z.string().optional(),
  rank: count.optional(),
  repeats: count.optional().describe("On the first of its kind in a long run: how often it comes at omitted steps."),
});

const gate = z.object({
  passed: z.boolean(),
  violations: z.array(violation),
  remedy: z.string().optional().describe("A change that would pass a failed gate, if one is known."),
  newTensors: z.array(z.object(place)).optional().describe("With a baseline: the tensors that it lacks."),
  missingTensors: z.array(z.object(place)).optional().describe("With a baseline: the tensors that only it has."),
});

export const reportSchema = z
  .object({
    schemaVersion: z.literal(1),
    tool: z.object({ name: z.literal("precision-scan"), version: z.string() }),
    scale: z.number().positive(),
    warnings: z.array(z.object({ file: z.string().nullable(), code: z.string(), message: z.string() })),
    casts: z
      .array(
        z.object({
          id: z.string(),
          format: z.string(),
          rounding: z.enum(ROUNDINGS),
          ftz: z.boolean(),
          saturate: z.boolean(),
          bitsPerValue: size,
        }),
      )
      .min(1),
    tensors: z.array(tensorSchema).describe("Only a trial may have none."),
    total: z.object(stats),
    skipped: z.array(skipped),
    excluded: count.optional().describe("How many members the filters left out, if any."),
    recordings: z
      .array(z.object({ file: z.string(), products: z.string().describe("The type of most of its matrix products.") }))
      .optional(),
    runs: z.array(runSchema).optional().describe("One for each folder of recordings."),
    trial: trialSchema.optional().describe("Set if the input has replays."),
    advice,
    gate: gate.nullable(),
  })
  .meta({ title: "precision-scan report" });

export type Report = z.infer<typeof reportSchema>;
export type Tensor = Report["tensors"][number];
export type Advice = Report["advice"];
export type Finding = Advice["findings"][number];
export type Gate = NonNullable<Report["gate"]>;
export type Violation = Gate["violations"][number];
