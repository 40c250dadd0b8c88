import { filterOf } from "../inputs/filter.js";
import { holding, operandOf } from "../inputs/open-tensors.js";
import type { Cast } from "../numerics/casts.js";
import { sumOf } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { counted } from "../support/text.js";
import { countOf } from "../tensor/values.js";
import { unreadWarnings } from "../updates/checkpoint.js";
import { betweenCheckpoints } from "../updates/from-checkpoints.js";
import { fromMoments } from "../updates/from-moments.js";
import { countUpdates, type UpdateCounts } from "../updates/lost.js";
import type { LostUpdates, UpdatesResult } from "../updates/result.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  readOptionsOf,
  refuseScaled,
  type Surroundings,
  threadsOf,
} from "./options/common.js";
import { parsePositive } from "./options/quantities.js";

export type UpdatesOptions = CastOptions & InputOptions & { lr?: string; threads?: string };

function pooledByCast(counts: UpdateCounts[], casts: Cast[]): Record<string, LostUpdates> {
  const updates = sumOf(counts, (own) => own.updates);
  return Object.fromEntries(
    casts.map(({ id }, index) => {
      const lost = sumOf(counts, (own) => own.casts[index].lost);
      const overflow = sumOf(counts, (own) => own.casts[index].overflow);
      return [id, { updates, lost, ...(overflow > 0 && { overflow }) }];
    }),
  );
}

export async function updates(
  paths: string[],
  options: UpdatesOptions,
  { stdin, onProgress }: Surroundings,
): Promise<UpdatesResult> {
  const casts = castsOf(options);
  refuseScaled(casts);
  const threads = threadsOf(options);
  const rate = options.lr === undefined ? undefined : parsePositive(options.lr, "--lr");
  if (rate && paths.length > 1)
    throw new InputError("--lr is for one checkpoint with Adam state. With two, the update is their difference.");
  const filter = await filterOf(options);
  const reading = readOptionsOf(options, { stdin });
  return holding(async (holder) => {
    const { weights, warnings, skipped, ...origin } =
      paths.length > 1
        ? await betweenCheckpoints(paths, holder, reading, filter)
        : await fromMoments(paths[0], rate, holder, reading, filter);
    const counts = await countUpdates(weights, casts, { threads, onProgress });
    const tensors = weights.map((weight, index) => ({
      ...operandOf(weight),
      count: countOf(weight.values),
      casts: pooledByCast([counts[index]], casts),
    }));
    const nonFinite = sumOf(counts, (own) => own.nonFinite);
    if (nonFinite > 0) {
      const message = `${counted(nonFinite, "weight")} or their updates are NaN or Inf, and are not counted.`;
      warnings.push({ file: null, code: "non-finite-input", message });
    }
    return {
      ...origin,
      warnings: [
        ...castWarnings(casts),
        ...holder.warnings,
        ...filter.unmatched(),
        ...unreadWarnings(skipped),
        ...warnings,
      ],
      tensors,
      total: { count: sumOf(tensors, ({ count }) => count), casts: pooledByCast(counts, casts) },
      skipped,
    };
  });
}
