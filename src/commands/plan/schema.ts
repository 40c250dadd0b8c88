/** The plan. Saved ones must apply in every later release, so a field may be added only as optional. */

import { z } from "zod";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { KEPT_TEXT, type KeptReason } from "./reasons.js";

const KEPT_REASONS = Object.keys(KEPT_TEXT) as KeptReason[];

const count = z.int().nonnegative();
const size = z.number().nonnegative();

const tensor = z.object({
  file: z.string().describe("The path as given, with forward slashes."),
  name: z.string(),
  dtype: z.string(),
  shape: z.array(count),
  count,
  cast: z.string().nullable().describe("A cast's id. Null if the tensor stays as stored, or if no --bits was given."),
  damage: z
    .record(z.string(), size)
    .describe("For each cast that it can take, its share of the damage with every planned tensor in the narrowest."),
  kept: z.enum(KEPT_REASONS).optional().describe("Why it is not planned. Such a tensor is outside the average."),
  group: z.string().optional().describe("Tensors with the same group share a cast."),
});

export const planSchema = z
  .object({
    schemaVersion: z.literal(PLAN_VERSION),
    kind: z.literal("plan"),
    tool: z.object({ name: z.literal("precision-scan"), version: z.string() }),
    warnings: z.array(z.object({ file: z.string().nullable(), code: z.string(), message: z.string() })),
    for: z.enum([PLAN_TARGET]).nullable(),
    importance: z
      .object({ source: z.enum(["gradients", "adam"]), files: z.array(z.string()) })
      .describe("What each squared error is weighted by."),
    casts: z.array(z.object({ id: z.string(), bitsPerValue: size })).describe("The candidates, the narrowest first."),
    maxBits: size.nullable().describe("What --bits allowed. Without it, this and the next three are null."),
    bits: size.nullable().describe("The planned tensors' average bits a value, scales included."),
    damage: size.nullable().describe("A share of the damage with every planned tensor in the narrowest cast."),
    bytes: count.nullable().describe("What the whole model takes under the plan. For a checkpoint, as cast stores it."),
    storedBytes: count.describe("What they take now."),
    frontier: z
      .array(z.object({ bits: size, damage: size }))
      .describe("The least damage at each size, by rising bits."),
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
