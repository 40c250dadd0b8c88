/** The report. Saved ones must open in every later release, so a field may be added only as optional. */
import { z } from "zod";
import { VERDICTS } from "../measure/figures.js";
import { ROUNDINGS } from "../numerics/casts.js";
import { ROLES } from "./roles.js";

const count = z.int().nonnegative();
const size = z.number().nonnegative();
const place = { file: z.string().describe("The path as given, with forward slashes."), name: z.string() };

const castFigures = z.object({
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

const figures = {
  count,
  nonzero: count.describe("Finite values that are not zero. Every share is a share of these."),
  zeros: count,
  nan: count,
  inf: count,
  minAbs: size.nullable(),
  maxAbs: size,
  rms: size,
  histogram: z.record(z.string().regex(/^(0|-?[1-9]\d{0,3})$/), count).describe("Key e counts 2^(e-1) < |x| <= 2^e."),
  casts: z.record(z.string(), castFigures).describe("By the cast's id."),
};

const tensorSchema = z.object({
  ...place,
  dtype: z.string(),
  shape: z.array(count),
  quantised: z.string().optional().describe("The scheme, for a tensor that was decoded from codes and scales."),
  storedBytes: count.optional().describe("What a quantised tensor's codes and scales take."),
  role: z.enum(ROLES),
  ...figures,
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
  plan: z.array(
    z.object({ ...place, cast: z.string().nullable().describe("Null: keep as stored."), log2LossScale: z.number() }),
  ),
  findings: z.array(
    z.object({ code: z.string(), severity: z.enum(["error", "warning", "info"]), message: z.string() }),
  ),
});

const violation = z.object({
  ...place,
  cast: z.string().nullable().describe("Null when the fault is in the stored values."),
  limit: z.enum(["overflow", "underflow", "subnormal", "l2Error", "check", "nonFinite", "baseline"]),
  allowed: size,
  found: size.nullable().describe("Null for the error of a cast that overflowed."),
  message: z.string(),
});

const gate = z.object({
  passed: z.boolean(),
  violations: z.array(violation),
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
    tensors: z.array(tensorSchema).min(1),
    total: z.object(figures),
    skipped: z.array(skipped),
    excluded: count.optional().describe("How many members the filters left out, if any."),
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
