import { filterOf } from "../inputs/filter.js";
import { holding } from "../inputs/open-tensors.js";
import { sumOf } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { counted } from "../support/text.js";
import { countOf } from "../tensor/values.js";
import { countUpdates } from "../updates/lost.js";
import type { LostUpdates, UpdatesResult } from "../updates/result.js";
import { betweenCheckpoints, fromAdamState } from "../updates/sources.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  readOptionsOf,
  refuseScaled,
  type Surroundings,
} from "./options/common.js";
import { parsePositive } from "./options/quantities.js";

export type UpdatesOptions = CastOptions & InputOptions & { lr?: string };

export async function updates(
  paths: string[],
  options: UpdatesOptions,
  surroundings: Surroundings,
): Promise<UpdatesResult> {
  const casts = castsOf(options);
  refuseScaled(casts);
  const rate = options.lr === undefined ? undefined : parsePositive(options.lr, "--lr");
  if (rate && paths.length > 1)
    throw new InputError("--lr is for one checkpoint with Adam state. With two, the update is their difference.");
  const filter = await filterOf(options);
  const reading = readOptionsOf(options, { stdin: surroundings.stdin });
  return holding(async (holder) => {
    const { pairs, skipped, rates, warnings } =
      paths.length > 1
        ? await betweenCheckpoints(paths, holder, reading, filter)
        : await fromAdamState(paths[0], rate, holder, reading, filter);
    const count = sumOf(pairs, ({ weight }) => countOf(weight.values));
    let done = 0;
    let nonFinite = 0;
    const advance = (values: number): void => {
      done += values;
      surroundings.onProgress?.(done, count);
    };
    const total: Record<string, LostUpdates> = Object.fromEntries(casts.map(({ id }) => [id, { updates: 0, lost: 0 }]));
    const allCounts = await countUpdates(pairs, casts, advance);
    const tensors = pairs.map(({ weight: { file, name, values } }, pair) => {
      const counts = allCounts[pair];
      const results = casts.map(({ id }, index): [string, LostUpdates] => [
        id,
        { updates: counts.updates, lost: counts.lost[index] },
      ]);
      for (const [id, { updates, lost }] of results)
        total[id] = { updates: total[id].updates + updates, lost: total[id].lost + lost };
      nonFinite += counts.nonFinite;
      return {
        file,
        name,
        dtype: values.dtype.name,
        shape: values.shape,
        count: countOf(values),
        casts: Object.fromEntries(results),
      };
    });

    const warn = (code: string, message: string): unknown => warnings.push({ file: null, code, message });
    const narrow = pairs.find(({ weight }) => weight.values.dtype.bytes <= 2)?.weight.values.dtype.name;
    if (nonFinite > 0)
      warn("non-finite-input", `${counted(nonFinite, "weight")} or their updates are NaN or Inf, and are not counted.`);
    if (narrow && paths.length > 1)
      warn("already-narrow", `the weights are stored as ${narrow}, so updates that were already lost cannot be seen.`);
    return {
      source: paths.length > 1 ? "difference" : "adam",
      learningRates: rates,
      warnings: [...castWarnings(casts), ...holder.warnings, ...filter.unmatched(), ...warnings],
      tensors,
      total: { count, casts: total },
      skipped,
    };
  });
}
