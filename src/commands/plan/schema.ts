/** The plan. Saved ones must apply in every later release, so a field may be added only as optional. */

import { z } from "zod";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { KEPT_TEXT, type KeptReason } from "./scope.js";

const KEPT_REASONS = Object.keys(KEPT_TEXT) as KeptReason[];

const count = z.int().nonnegative();
const size = z.number().nonnegative();

const tensor = z.object({
  file: z.string().describe("The path as given, with forward slashes."),
  name: z.string(),
  dtype: z.string(),
  shape: z.array(count),
  count,
  cast: z.string().nullable().describe("A cast's id. Null if the tensor stays as stored, or if no size was chosen."),
  damage: z
    .record(z.string(), size)
    .describe("For each cast that it can take, its share of the damage with every planned tensor in the narrowest."),
  kept: z.enum(KEPT_REASONS).optional().describe("Why it is not planned. Such a tensor is outside the average."),
  group: z.string().optional().describe("Tensors with the same group share a cast."),
});

const words = z.array(z.string());
const predicted = size.optional().describe("The output error that is predicted, where a program was run.");

export const planSchema = z
  .object({
    schemaVersion: z.literal(PLAN_VERSION),
    kind: z.literal("plan"),
    tool: z.object({ name: z.literal("precision-scan"), version: z.string() }),
    warnings: z.array(z.object({ file: z.string().nullable(), code: z.string(), message: z.string() })),
    for: z.enum([PLAN_TARGET]).nullable(),
    importance: z
      .object({ source: z.enum(["gradients", "adam", "program"]), files: z.array(z.string()) })
      .describe("What each squared error is weighted by."),
    casts: z
      .array(z.object({ id: z.string(), bitsPerValue: size }))
      .describe("The candidates, the narrowest first, with the bits that each takes on these tensors."),
    maxBits: size.nullable().describe("What --bits allowed."),
    maxBytes: count.optional().describe("What --size allowed."),
    maxOutputError: size.optional().describe("What --max-output-error allowed."),
    bits: size
      .nullable()
      .describe(
        "The planned tensors' average bits a value, scales included. With no limit, this and the next two are null.",
      ),
    damage: size.nullable().describe("A share of the damage with every planned tensor in the narrowest cast."),
    bytes: count.nullable().describe("What the whole model takes under the plan. For a checkpoint, as cast stores it."),
    storedBytes: count.describe("What they take now."),
    frontier: z
      .array(z.object({ bits: size, damage: size, bytes: count.optional(), outputError: predicted }))
      .describe("The least damage at each size, the smallest first."),
    sizes: z
      .array(
        z.object({
          flag: z.enum(["--bits", "--size"]),
          value: z.string(),
          bits: size,
          bytes: count,
          damage: size,
          outputError: predicted,
          chosen: z.boolean(),
        }),
      )
      .optional()
      .describe("A few plans, each with the value of the flag that gives exactly it."),
    outputError: z
      .object({
        predicted: size,
        measured: size.nullable().describe("In replays of what cast wrote. Null if one raised, or gave NaN or Inf."),
        heldOut: z.boolean().describe("Whether those were of other calls than the plan was made from."),
      })
      .nullable()
      .optional()
      .describe("Where a program was run. Null if no size was chosen."),
    program: z
      .object({
        modules: words.describe("The classes of those that were replayed."),
        learntFrom: count.describe("How many calls gave the importance."),
        measuredOn: count,
        heldOut: z.boolean(),
        dtype: z.string().describe("The type that the plan was replayed in, which is the one that it loads in."),
        floor: size.describe("The output error that running in the model's own type gives, with nothing packed."),
        rareError: size.nullable().describe("What one input in a hundred may reach, by how the measured calls differ."),
        keepsMargin: z
          .boolean()
          .describe("Whether that ruled out a smaller plan that was predicted to be within the limit."),
        worstOutput: z.string().nullable().describe("The output that moved most under the plan."),
        broke: z.string().nullable().describe("What its replay raised, or which output had NaN or Inf."),
        uniform: z
          .array(z.object({ cast: z.string(), bytes: count, outputError: size.nullable() }))
          .describe("FP16, and each candidate everywhere, as measured."),
      })
      .optional(),
    gate: z
      .object({
        passed: z.boolean(),
        violations: z.array(
          z.object({ limit: z.enum(["size", "outputError"]), allowed: size, found: size.nullable() }),
        ),
      })
      .nullable()
      .optional()
      .describe("With --size or --max-output-error. If it failed, the plan is the nearest that can be had."),
    commands: z
      .object({ plan: words, cast: words.nullable() })
      .optional()
      .describe("The arguments that make this plan again, or one of the sizes if none was chosen, and that apply it."),
    tensors: z.array(tensor),
    skipped: z.array(
      z.object({
        file: z.string(),
        name: z.string(),
        code: z.string().optional(),
        reason: z.string(),
        bytes: count.optional(),
      }),
    ),
  })
  .meta({ title: "precision-scan plan" });

export type Plan = z.infer<typeof planSchema>;
export type PlannedTensor = Plan["tensors"][number];
