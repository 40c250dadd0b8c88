/** What a report concludes from a trial's replays. The replays themselves are in its `runs`. */
import { z } from "zod";
import { RECIPE_IDS } from "../../numerics/recipes.js";
import { alongSchema, costSchema, keptSchema, sourceSchema } from "../../read/recording/replay.js";

const count = z.int().nonnegative();
const share = z.number().nonnegative();
const recommended = z.enum(RECIPE_IDS).nullable().describe("The cheapest recipe that holds, or holds with its fix.");

const fault = z.object({
  code: z.enum([
    "non-finite",
    "raised",
    "over-limit",
    "avoidable",
    "clamped-overflow",
    "integers",
    "loss-scale",
    "lost-updates",
    "vanished-state",
    "non-finite-weights",
  ]),
  allowed: share,
  found: share.nullable(),
  message: z.string(),
  step: count.optional(),
  site: z.string().optional(),
});

const recipe = z.object({
  id: z.enum(RECIPE_IDS),
  verdict: z.enum(["holds", "degraded", "breaks"]).describe("As it is without a fix."),
  error: share.nullable().describe("The worst output error. Null if it breaks."),
  gradientError: share.nullable().describe("L2 over the parameters' gradients. It is not gated."),
  lostUpdates: share.nullable().describe("For a whole recipe in training: the share of the optimizer's step, by size."),
  blame: z.array(sourceSchema).describe("Up to three sources of the error, the largest first."),
  fix: keptSchema
    .extend({ error: share.describe("The worst output error of its replays.") })
    .nullable()
    .describe("What brings the output within the limit. It does nothing for the loss scale or the optimizer's step."),
  module: z.string().describe("The module that the figures are of."),
  faults: z.array(fault).describe("Why it does not hold."),
  spread: z.boolean().describe("Sources were sought, and no few explain the error."),
  integersDiffer: share.nullable().describe("The worst share in an integer output, or in one whose shape differs."),
  along: alongSchema,
  cost: costSchema.nullable(),
});

const module = z.object({
  name: z.string(),
  calls: count.describe("How many were tried, on all ranks."),
  recipes: z.array(recipe).describe("Empty if no call could be replayed."),
  recommended,
  model: z.string().describe("What `model` stands for in a fix's code."),
  weights: count,
  unread: count.describe("How many of its calls could not be replayed."),
  allZero: z.boolean().describe("Every output was all zero, which shows nothing."),
  fp32: costSchema.nullable(),
});

export const trialSchema = z.object({
  recommended,
  recipes: z.array(recipe).describe("Each for its worst module."),
  modules: z.array(module).describe("The outermost modules."),
  training: z.boolean(),
  maxOutputError: share.nullable().describe("The limit that was given in place of the two default rules."),
});

export type Trial = z.infer<typeof trialSchema>;
export type TriedModule = z.infer<typeof module>;
export type TriedRecipe = z.infer<typeof recipe>;
export type Fault = z.infer<typeof fault>;
export type Fix = NonNullable<TriedRecipe["fix"]>;
