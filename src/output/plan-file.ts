/** What `plan` writes and `cast` reads. Saved plans must apply in every later release. */
import { z } from "zod";

export const PLAN_VERSION = 1;

const count = z.int().nonnegative();

/** All that applying a plan needs, so that one may also be written by hand or by a script. */
export const choicesSchema = z.object({
  tensors: z.array(
    z.object({
      name: z.string(),
      cast: z.string().nullable(),
      file: z.string().optional(),
      shape: z.array(count).optional(),
      count: count.optional(),
      kept: z.string().nullish(),
    }),
  ),
});
