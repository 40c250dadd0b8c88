import { bytesOf } from "../../bytes/source.js";
import { type HeldTensor, holding, operandOf } from "../../inputs/open-tensors.js";
import { readWhole } from "../../measure/operands.js";
import { parseCast } from "../../numerics/casts.js";
import { overflows } from "../../numerics/rounder.js";
import { amaxOf } from "../../numerics/scaling.js";
import { type Options, readOptionsOf, type Surroundings } from "../../options/common.js";
import { checkSave, save } from "../../output/operands.js";
import { InputError, type Warning } from "../../support/errors.js";
import { checkLimit, type Limit } from "../../support/limits.js";
import { figure, grouped, shapeText } from "../../support/text.js";
import { FLOAT32 } from "../../tensor/dtypes.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { givenPoints, seededPoints } from "./points.js";
import type { Cause, TextureResult } from "./result.js";
import { type Filtered, filterTable, type Table, TEXEL_FORMATS } from "./sampling.js";
import { viewOf } from "./view.js";

type TextureOptions = Options & { at?: string; channels?: boolean; save?: string };

/** Each is held in memory for each texel format. */
const SAMPLES: Limit = { most: 2 ** 26, of: "samples (points times channels)", hint: "Pass fewer points." };

function tableOf(tensor: HeldTensor, hasChannels: boolean): Table {
  const full = tensor.values.shape;
  const shape = hasChannels ? full.slice(0, -1) : full;
  if (shape.length >= 1 && shape.length <= 3)
    return { values: readWhole(tensor), shape, channels: hasChannels ? full[shape.length] : 1 };
  const hint = full.length === 4 ? "\nIf the last axis holds channels, pass --channels." : "";
  throw new InputError(
    `the table has shape ${shapeText(full)}, and a texture has 1 to 3 axes${hasChannels ? " before its channels" : ""}.${hint}`,
  );
}

function warningsFor({ values, shape, channels }: Table, points: Float64Array): Warning[] {
  const outside = points.filter(
    (coordinate, index) => coordinate < 0 || coordinate > shape[index % shape.length] - 1,
  ).length;
  const amax = amaxOf(values, 0, values.length);
  const warnings: Warning[] = [];
  const warn = (code: string, message: string): number => warnings.push({ file: null, code, message });
  if (overflows(amax, parseCast("fp16")))
    warn("texel-overflow", `the table reaches ${figure(amax)}, which is Inf in an FP16 texture.`);
  if (outside > 0) {
    const fact = `${grouped(outside)} of the coordinates lie outside the table`;
    warn("points-clamped", `${fact}, and are clamped to its edge. Texel i is at i.`);
  }
  if (![1, 2, 4].includes(channels)) {
    const fact = `a texture has 1, 2 or 4 channels, so ${channels} need padding or several textures`;
    warn("channel-count", `${fact}. The bytes shown leave that out.`);
  }
  return warnings;
}

function texelStats({ hardware, software }: Filtered, bytes: number): TextureResult["texels"]["fp32"] {
  return { bytes, hardware: hardware.stats(), software: software.stats() };
}

/** The errors are those of FP16 texels filtered in software, and of FP32 texels filtered in hardware. */
function dominantOf(fromTexels = Infinity, fromWeights = Infinity): Cause | null {
  if (fromTexels === 0 && fromWeights === 0) return null;
  return fromTexels >= fromWeights ? "texels" : "weights";
}

export async function run(
  [path]: string[],
  options: TextureOptions,
  { stdin, onProgress }: Surroundings,
): Promise<Outcome> {
  const reading = readOptionsOf({ ...options, output: options.save }, { stdin });
  return holding(async (holder) => {
    const tensor = await holder.oneTensor(path, "the table", reading);
    const at = options.at === undefined ? undefined : await holder.oneTensor(options.at, "--at", { stdin });
    checkSave(options.save, holder);
    const table = tableOf(tensor, options.channels ?? false);
    const points = at ? givenPoints(at, table) : seededPoints(table);
    const count = points.length / table.shape.length;
    checkLimit("the sampling", SAMPLES, count * table.channels);

    let done = 0;
    const [single, half] = TEXEL_FORMATS.map((format) =>
      filterTable(table, points, format, () => onProgress?.(done++, 2 * count)),
    );
    const shape = options.channels ? [count, table.channels] : [count];
    const outputs = [single, half].map(({ samples }, index) => ({
      name: TEXEL_FORMATS[index],
      dtype: FLOAT32,
      shape,
      chunks: () => [bytesOf(samples)],
    }));
    if (options.save) await save(options.save, outputs);

    const fp32 = texelStats(single, 4 * table.values.length);
    const fp16 = texelStats(half, 2 * table.values.length);
    const worst = fp16.hardware.worstChannel;
    const result: TextureResult = {
      model: "h100",
      table: operandOf(tensor),
      channels: table.channels,
      points: count,
      seeded: !at,
      warnings: [...holder.warnings, ...warningsFor(table, points)],
      texels: { fp32, fp16 },
      dominant: dominantOf(fp16.software.error?.l2, fp32.hardware.error?.l2),
      worstChannel: worst && {
        ...worst,
        dominant: dominantOf(half.software.l2Of(worst.index), single.hardware.l2Of(worst.index)),
      },
    };
    return outcomeOf(result, viewOf);
  });
}
