/** A recording: a header line, and then lines that are only appended. Saved ones must open in every later release. */

import { z } from "zod";
import { RESULT_ROLES } from "../../model/roles.js";
import { triedCallSchema } from "./replay.js";

export const RECORDING_VERSION = 2;

const count = z.int().nonnegative();
const size = z.number().nonnegative();
const format = z.literal("precision-scan-recording");
const warning = z.object({ code: z.string(), message: z.string() });

const firstHeader = z.object({
  format,
  version: z.literal(1),
  rank: count,
  torch: z.string(),
  steps: z.array(count).describe("The steps on the lines that follow, by which a cut file is told."),
  warnings: z.array(warning),
});

const header = z.object({
  format,
  version: z.literal(RECORDING_VERSION),
  run: z.string().describe("The same on every rank of one run."),
  started: z.number().describe("When the file was made, in seconds since 1970. A folder's latest run is read."),
  rank: count,
  worldSize: count.max(2 ** 20).nullable(),
  torch: z.string(),
});

/** Version 1 does not say which run it is of, and is older than any that does. */
export const headerSchema = z
  .discriminatedUnion("version", [firstHeader, header])
  .transform((fields) => ({ run: undefined, started: -Number.MAX_VALUE, worldSize: null, ...fields }));

/** `isResult` asks the same, many times as fast. */
export const resultSchema = z.object({
  name: z.string(),
  role: z.enum(RESULT_ROLES),
  dtype: z.string(),
  shape: z.array(count).describe("Of one call."),
  count: count.describe("Over every call in the step."),
  zeros: count,
  nan: count,
  inf: count,
  masked: count.describe("Mask values, which are in no other figure but the count."),
  minAbs: size.nullable(),
  maxAbs: size,
  rms: size,
  histogram: z
    .array(z.int())
    .max(2100)
    .describe("The lowest key, and then the counts from it on. Key e counts 2^(e-1) < |x| <= 2^e."),
  product: z.boolean().optional().describe("Set on a matrix product or a convolution."),
  saturates: z.boolean().optional().describe("Set on the cubic of a written-out GELU, whose overflow tanh absorbs."),
  site: z.string().optional().describe("The file and line of the code that asked for it."),
});

const summaries = {
  results: z.array(resultSchema).describe("In the order of execution."),
  unread: z.array(z.object({ name: z.string(), reason: z.string() })),
};

const step = z.object({
  kind: z.literal("step").default("step").describe("Version 1 has only this kind of line, and leaves it out."),
  step: count,
  lossScale: z.number().nullable().describe("The loss scale, by which the gradients are still multiplied."),
  skipped: z.boolean().describe("Whether the loss scaler skipped the step."),
  scaleUnknown: z.boolean().optional().describe("Set if an FP16 backward pass had a scale that could not be found."),
  unfinished: z.boolean().optional().describe("Set if the program failed during the step."),
  ...summaries,
});

const inType = z.object({
  lost: size.describe("The part of `size` that the step, run in this type, leaves unmoved."),
  vanished: size.describe("The part of `size` whose second moment is 0 or Inf in this type."),
  nonFinite: size.describe("Finite weights that the step, run in this type, turns to Inf or NaN."),
});

export const updateSchema = z.object({
  name: z.string(),
  optimizer: z.string(),
  dtype: z.string(),
  stateDtype: z.string().nullable().describe("Of the second moment. Null if the optimizer keeps none."),
  count,
  rate: z.number().describe("The learning rate."),
  judgedRate: z.number().describe("The rate that the figures are for, which is higher in a warm-up."),
  eps: z.number().nullable(),
  size: size.describe("The sum of |update|, as float64 makes it."),
  float16: inType,
  bfloat16: inType,
});

export const unjudgedSchema = z.object({ optimizer: z.string(), dtype: z.string(), reason: z.string() });

export const evaluationSchema = z.object({
  step: count.describe("How many steps were taken before it."),
  passes: count,
  recordedPasses: count,
});

/** Every kind of line after the header. One that is not here is reported as unread. */
export const LINES = {
  step,
  update: z.object({
    kind: z.literal("update"),
    step: count,
    updates: z.array(updateSchema).describe("One for each parameter that had a gradient."),
    unjudged: z.array(unjudgedSchema),
    ...summaries,
  }),
  evaluation: z.object({ kind: z.literal("evaluation"), ...evaluationSchema.shape, ...summaries }),
  replay: z.object({ kind: z.literal("replay"), ...triedCallSchema.shape }),
  warning: z.object({ kind: z.literal("warning"), ...warning.shape }),
  lost: z.object({ kind: z.literal("lost"), step: count, reason: z.string() }),
  end: z.object({
    kind: z.literal("end"),
    steps: count.nullable().describe("How many were taken, recorded or not."),
    failure: z.string().nullable().describe("How the program failed. The file's last line decides."),
  }),
};

export const recordingLineSchema = z
  .union([firstHeader, header, ...Object.values(LINES)])
  .meta({ title: "A line of a precision-scan recording" });

export type Header = z.infer<typeof headerSchema>;
export type Kind = keyof typeof LINES;
export type Line<Of extends Kind = Kind> = z.infer<(typeof LINES)[Of]>;
export type Result = z.infer<typeof resultSchema>;
export type Update = z.infer<typeof updateSchema>;
