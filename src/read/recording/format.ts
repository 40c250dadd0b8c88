/** A recording: a header line, and a line for each step. Saved ones must open in every later release. */
import { z } from "zod";

export const RECORDING_VERSION = 1;

const count = z.int().nonnegative();
const size = z.number().nonnegative();

export const headerSchema = z.object({
  format: z.literal("precision-scan-recording"),
  version: z.literal(RECORDING_VERSION),
  rank: count,
  torch: z.string(),
  steps: z.array(count).describe("The steps on the lines that follow, by which a cut file is told."),
  warnings: z.array(z.object({ code: z.string(), message: z.string() })),
});

const resultSchema = z.object({
  name: z.string(),
  role: z.enum(["activations", "activation-gradients", "weights", "gradients"]),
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

export const stepSchema = z.object({
  step: count,
  lossScale: z.number().nullable().describe("A GradScaler's scale, by which the gradients are still multiplied."),
  skipped: z.boolean().describe("Whether a GradScaler skipped the step."),
  unfinished: z.boolean().optional().describe("Set if the program failed during the step."),
  results: z.array(resultSchema).describe("In the order of execution."),
  unread: z.array(z.object({ name: z.string(), reason: z.string() })),
});

export const recordingLineSchema = z
  .union([headerSchema, stepSchema])
  .meta({ title: "A line of a precision-scan recording" });

export type RecordedStep = z.infer<typeof stepSchema>;
export type Result = z.infer<typeof resultSchema>;

/** A result, with what its step and its file say about it. */
export interface Recorded extends Result, Pick<RecordedStep, "step" | "lossScale" | "skipped"> {
  /** Its place in its step. */
  order: number;
  /** The type of most of the recording's matrix products. */
  products: string;
}
