import { bytesOf } from "../../bytes/source.js";
import { operandOf } from "../../inputs/open-tensors.js";
import { parseCast } from "../../numerics/casts.js";
import { listOf, type Options } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import * as flags from "../../options/flags.js";
import { checkSave, save } from "../../output/operands.js";
import { checkLimit, type Limit } from "../../support/limits.js";
import { FLOAT32 } from "../../tensor/dtypes.js";
import { type CommandSpec, outcomeOf } from "../spec.js";
import { filterTable } from "./sampling.js";
import { givenPoints, seededPoints, tableOf, warningsFor } from "./table.js";
import { type Cause, type TextureResult, viewOf } from "./view.js";

type TextureOptions = Options & { at?: string; channels?: boolean; save?: string };

/** Each is held in memory for each texel format. */
const SAMPLES: Limit = { most: 2 ** 26, of: "samples (points times channels)", hint: "Pass fewer points." };

/** The errors are those of FP16 texels filtered in software, and of FP32 texels filtered in hardware. */
function dominantOf(fromTexels = Infinity, fromWeights = Infinity): Cause | null {
  if (fromTexels === 0 && fromWeights === 0) return null;
  return fromTexels >= fromWeights ? "texels" : "weights";
}

async function texture(path: string, options: TextureOptions, context: Context): Promise<TextureResult> {
  const { holder, reading, onProgress } = context;
  const tensor = await holder.oneTensor(path, "the table", { ...reading, outputs: listOf(options.save) });
  const at =
    options.at === undefined ? undefined : await holder.oneTensor(options.at, "--at", { stdin: reading.stdin });
  checkSave(options.save, holder);
  const table = tableOf(tensor, options.channels ?? false);
  const points = at ? givenPoints(at, table) : seededPoints(table);
  const count = points.length / table.shape.length;
  checkLimit("the sampling", SAMPLES, count * table.channels);

  let done = 0;
  const shape = options.channels ? [count, table.channels] : [count];
  const [single, half] = ["fp32", "fp16"].map((name) => {
    const cast = parseCast(name);
    const { hardware, software, samples } = filterTable(table, points, cast, () => onProgress?.(done++, 2 * count));
    const bytes = (cast.bitsPerValue / 8) * table.values.length;
    const stats = { bytes, hardware: hardware.stats(), software: software.stats() };
    return { hardware, software, stats, output: { name, dtype: FLOAT32, shape, chunks: () => [bytesOf(samples)] } };
  });
  if (options.save) await save(options.save, [single.output, half.output]);

  const worst = half.stats.hardware.worstChannel;
  return {
    model: "h100",
    table: operandOf(tensor),
    channels: table.channels,
    points: count,
    seeded: !at,
    warnings: [...holder.warnings, ...warningsFor(table, points)],
    texels: { fp32: single.stats, fp16: half.stats },
    dominant: dominantOf(half.stats.software.error?.l2, single.stats.hardware.error?.l2),
    worstChannel: worst && {
      ...worst,
      dominant: dominantOf(half.software.l2Of(worst.index), single.hardware.l2Of(worst.index)),
    },
  };
}

export const TEXTURE: CommandSpec = {
  arguments: { "<table>": "1 to 3 axes, and at most 2^27 values; FILE::NAME picks one tensor" },
  flags: {
    Input: {
      "--at <points>": "one row for each point, texel i being at i (default: seeded points)",
      "--channels": "the last axis holds channels, as in half2 and half4",
      ...flags.LAYOUT,
    },
    Output: {
      "--save <file.npz>": "write the hardware-filtered samples as float32 under fp32 and fp16",
      ...flags.AS_JSON,
    },
  },
  examples: ["texture lut.npy", "texture grid.npy --channels --at points.npy --save samples.npz"],
  run: async ([path], options, surroundings) =>
    outcomeOf(await withContext(options, surroundings, (context) => texture(path, options, context)), viewOf),
};
