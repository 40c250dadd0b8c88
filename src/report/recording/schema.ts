/** What a report says of a recorded run, besides its results. */

import { z } from "zod";
import { evaluationSchema, unjudgedSchema, updateSchema } from "../../read/recording/format.js";
import { triedCallSchema } from "../../read/recording/replay.js";

const count = z.int().nonnegative();

const censusSchema = z.object({
  results: count,
  judged: count,
  keptWide: count,
  stepSkipped: count.describe("Of those that are not kept wide."),
  saturates: count,
  nonFinite: count.describe("Results whose NaN or Inf is a fault."),
  nan: count.describe("Values in those."),
  inf: count,
});

export const runSchema = z.object({
  ranks: z.array(z.object({ rank: count, file: z.string() })),
  missingRanks: z.array(count),
  stepsTaken: count.nullable().describe("Recorded or not. Null if the recording does not say."),
  partial: z
    .array(
      z.object({
        code: z.enum(["unended", "failed", "lost"]),
        rank: count,
        step: count.optional(),
        reason: z.string(),
      }),
    )
    .describe("Why the recording is not of the whole run. Empty if it is."),
  steps: z.array(
    z.object({
      step: count,
      scaleUnknown: z.boolean().optional().describe("Its gradients had a scale that could not be found."),
      unfinished: z.boolean().optional().describe("The program failed during it."),
      omittedNonFinite: count.optional().describe("The part of its NaN and Inf that is in omitted results."),
    }),
  ),
  updates: z
    .array(
      z.object({
        step: count,
        totals: z.array(updateSchema.omit({ name: true })).describe("By optimizer, types and epsilon."),
        parameters: z.array(updateSchema).optional().describe("In a long run, only at the steps that matter."),
      }),
    )
    .describe("The optimizers' steps, summed over the ranks."),
  unjudged: z.array(unjudgedSchema).describe("The optimizers whose steps could not be measured."),
  evaluations: z.array(evaluationSchema).describe("Summed over the ranks."),
  replays: z
    .array(triedCallSchema.extend({ rank: count }))
    .optional()
    .describe("Set for a trial: each call that was tried."),
  omitted: censusSchema.optional().describe("Set for a long run: the results that `tensors` and `total` leave out."),
});

export type Run = z.infer<typeof runSchema>;
export type Census = z.infer<typeof censusSchema>;
export type UpdateTotal = Run["updates"][number]["totals"][number];
