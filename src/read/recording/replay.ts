/** A call that was replayed in each recipe. It holds figures only, so that it can be judged anew under other limits. */
import { z } from "zod";
import { RECIPE_IDS } from "../../numerics/recipes.js";

const count = z.int().nonnegative();
const share = z.number().nonnegative();
const site = z.string().nullable().describe("The file and line of the user's code.");
const outputKind = z.enum(["logits", "float", "integer", "shape", "measure"]);

export const costSchema = z.object({ seconds: share, peakBytes: share }).describe("Of one call, on CUDA.");

export const alongSchema = z
  .array(z.object({ name: z.string(), error: share.nullable() }))
  .describe("Layers in the order in which they ran, with the error in each one's output. Null for NaN or Inf.");

export const sourceSchema = z.object({
  kind: z.enum(["input", "weight", "operation"]),
  name: z.string(),
  site,
  error: share.nullable().describe("What it causes alone. Null if it alone breaks the call."),
  values: z.object({ mean: z.number(), std: share, amax: share }).nullable().describe("Of its values in FP32."),
});

const measured = z.object({
  broke: z
    .discriminatedUnion("cause", [
      z.object({ cause: z.enum(["nan", "inf"]), output: z.string() }),
      z.object({ cause: z.literal("raised"), message: z.string(), site }),
    ])
    .nullable(),
  outputs: z.array(z.object({ name: z.string(), kind: outputKind, error: share })),
});

export const keptSchema = z.object({
  modules: z.array(z.string()).describe('Kept in FP32. * stands for repeated layers, and "" for the model itself.'),
  inputs: z.array(z.string()),
  lines: z.array(z.string()),
  weightShare: share.describe("Of the module's weights that stay in FP32."),
  code: z.string().nullable().describe("Python that turns `model` into the recipe's, with the fix. Null for FP8."),
});

const replayed = measured.extend({
  id: z.enum(RECIPE_IDS),
  gradientError: share.nullable(),
  cost: costSchema.nullable(),
  along: alongSchema,
  blame: z.array(sourceSchema).nullable().describe("Null if none was sought. Empty if no few sources explain it."),
  fix: measured.extend(keptSchema.shape).nullable(),
  limitGiven: z.boolean().optional().describe("A fix was sought for a given limit, and not for an avoidable error."),
});

export const triedCallSchema = z.object({
  step: count,
  module: z.string(),
  model: z.string().describe("The whole model that the module is part of."),
  program: z.enum(["plain", "trainer", "lightning", "accelerate"]),
  training: z.boolean(),
  device: z.string(),
  weights: z.object({ count, dtype: z.string().nullable() }),
  unread: z.object({ code: z.string(), detail: z.string().nullable(), site }).nullable(),
  floor: share.nullable().describe("What two FP32 replays differ by."),
  largest: share.optional().describe("The largest magnitude in any result of the FP32 replay, without masks."),
  outputs: z.array(z.object({ name: z.string(), kind: outputKind, shape: z.array(count), allZero: z.boolean() })),
  fp32: costSchema.nullable(),
  recipes: z.array(replayed),
  replays: count,
});

export type TriedCall = z.infer<typeof triedCallSchema>;
export type Unread = NonNullable<TriedCall["unread"]>;
export type Replayed = z.infer<typeof replayed>;
export type Measured = z.infer<typeof measured>;
export type OutputError = Measured["outputs"][number];
export type Source = z.infer<typeof sourceSchema>;
