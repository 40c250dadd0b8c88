import { bytesOf } from "../bytes/source.js";
import { BATCH_LENGTH, checkSave, readFinite, readWhole, save, survey } from "../hardware/operands.js";
import { type ProductFigures, simulateProduct } from "../hardware/product.js";
import { adviseOnProduct } from "../hardware/product-advice.js";
import type { MatmulResult } from "../hardware/results.js";
import { GROUP_LENGTHS, type Recipe } from "../hardware/tensor-core.js";
import { type HeldTensor, holding, operandOf } from "../inputs/open-tensors.js";
import { castNames, distinctById, parseCast } from "../numerics/casts.js";
import { seededRandom } from "../numerics/random.js";
import { peakOf } from "../numerics/scaling.js";
import { DEFAULT_BUDGET } from "../report/advice/advice.js";
import { InputError } from "../support/errors.js";
import { quoted, shapeText } from "../support/text.js";
import { FLOAT32 } from "../tensor/dtypes.js";
import { product } from "../tensor/shape.js";
import type { Values } from "../tensor/values.js";
import { countOf } from "../tensor/values.js";
import {
  behaviourOf,
  type CastOptions,
  type InputOptions,
  readOptionsOf,
  type Surroundings,
} from "./options/common.js";
import { parseScale, parseShare } from "./options/quantities.js";

export interface MatmulOptions extends CastOptions, InputOptions {
  bias?: string;
  transposeW?: boolean;
  scale?: string;
  budget?: string;
  all?: boolean;
  save?: string;
}

const DEFAULT_RECIPES = ["fp16:acc16", "fp16", "bf16", "tf32"];
/** Multiply-adds, over all the casts, that take about ten seconds. A count, and not a clock, keeps the result repeatable. */
const WORK_BUDGET = 1.5e9;
/** What an operand or an output costs besides, and what a row does, in multiply-adds. */
const WORK_PER_VALUE = 8;
const WORK_PER_ROW = 800;
const FEWEST_SAMPLED_ROWS = 4;

function recipesOf(options: CastOptions): Recipe[] {
  const recipes = castNames(options.formats ?? DEFAULT_RECIPES).map((text): Recipe => {
    const parts = text.trim().toLowerCase().split(":");
    const acc16 = parts.includes("acc16", 1);
    const cast = parseCast(
      parts.filter((part, index) => index === 0 || part !== "acc16").join(":"),
      behaviourOf(options),
    );
    if (!Object.hasOwn(GROUP_LENGTHS, cast.name) || cast.scaling) {
      throw new InputError(
        `there is no tensor-core model for ${quoted(text)}.\nThe H100 was recorded for fp16, fp16:acc16, bf16 and tf32.`,
      );
    }
    if (acc16 && cast.name !== "fp16")
      throw new InputError(`only fp16 can accumulate in FP16, so ${quoted(text)} does not exist.`);
    return { id: acc16 ? `${cast.id}:acc16` : cast.id, cast, acc16 };
  });
  return distinctById(recipes);
}

function sizesOf(x: Values, w: Values, transposed: boolean): [k: number, n: number] {
  const shapes = `X has shape ${shapeText(x.shape)} and W has shape ${shapeText(w.shape)}`;
  if (x.shape.length === 0 || w.shape.length !== 2)
    throw new InputError(`${shapes}. X needs at least one axis, and W two.`);
  const [k, n] = transposed ? w.shape.toReversed() : w.shape;
  if (k === x.shape.at(-1)) return [k, n];
  const hint = transposed
    ? "They fit without --transpose-w."
    : "They fit with --transpose-w, as a PyTorch Linear weight needs.";
  throw new InputError(
    `${shapes}: X's last axis must match W's ${transposed ? "last" : "first"}.${n === x.shape.at(-1) ? `\n${hint}` : ""}`,
  );
}

function transpose(matrix: Float64Array, rows: number): Float64Array {
  const columns = matrix.length / rows;
  return matrix.map((_, index) => matrix[(index % rows) * columns + Math.floor(index / rows)]);
}

function biasOf(bias: HeldTensor | undefined, n: number): Float64Array {
  if (!bias) return new Float64Array(n);
  if (countOf(bias.values) === n && (bias.values.shape.at(-1) ?? 1) === n) return readWhole(bias);
  throw new InputError(`the bias has shape ${shapeText(bias.values.shape)}, and the product needs ${shapeText([n])}.`);
}

function* everyRow(x: HeldTensor, k: number, total: number): Generator<Float64Array> {
  const batchRows = Math.ceil(BATCH_LENGTH / k);
  for (let first = 0; first < total; first += batchRows) {
    const batch = readFinite(x, first * k, Math.min(batchRows, total - first) * k);
    for (let start = 0; start < batch.length; start += k) yield batch.subarray(start, start + k);
  }
}

/** One row from each of `count` equal stretches, so that every part of a batch has its say. `wanted` is among them. */
function* sampledRows(x: HeldTensor, k: number, total: number, count: number, wanted: number): Generator<Float64Array> {
  const random = seededRandom(1);
  for (let stretch = 0; stretch < count; stretch++) {
    const [first, end] = [stretch, stretch + 1].map((edge) => Math.floor((edge * total) / count));
    const drawn = first + Math.floor(random() * (end - first));
    yield readFinite(x, (wanted >= first && wanted < end ? wanted : drawn) * k, k);
  }
}

export async function matmul(
  [xPath, wPath]: string[],
  options: MatmulOptions,
  { stdin, onProgress }: Surroundings,
): Promise<MatmulResult> {
  const recipes = recipesOf(options);
  const scale = parseScale(options.scale ?? 1, "--scale");
  const budget = parseShare(options.budget ?? DEFAULT_BUDGET, "--budget");
  const reading = readOptionsOf(options, { stdin });
  return holding(async (holder) => {
    const x = await holder.oneTensor(xPath, "X", reading);
    const w = await holder.oneTensor(wPath, "W", reading);
    const biasTensor =
      options.bias === undefined ? undefined : await holder.oneTensor(options.bias, "the bias", reading);
    checkSave(options.save, holder);
    const [k, n] = sizesOf(x.values, w.values, options.transposeW ?? false);
    const bias = biasOf(biasTensor, n);
    const weights = options.transposeW ? transpose(readWhole(w), n) : readWhole(w);
    const batch = x.values.shape.slice(0, -1);
    const rows = product(batch);
    const affordable = Math.floor(WORK_BUDGET / (recipes.length * (k * n + WORK_PER_VALUE * (k + n) + WORK_PER_ROW)));
    const rowsComputed = options.all || options.save ? rows : Math.min(rows, Math.max(affordable, FEWEST_SAMPLED_ROWS));

    const casts: Record<string, ProductFigures> = {};
    const exactRows: Float64Array[] = [];
    // A sample always has the row that is likeliest to overflow.
    const { at, ...sizes } = survey(x);
    let done = 0;
    function* watchedRows(): Generator<Float64Array> {
      for (const row of rowsComputed < rows
        ? sampledRows(x, k, rows, rowsComputed, Math.floor(at / k))
        : everyRow(x, k, rows)) {
        onProgress?.(done++, rowsComputed * recipes.length);
        yield row;
      }
    }
    function* outputRows(recipe: Recipe): Generator<Uint8Array> {
      const run = simulateProduct({ rows: watchedRows, w: weights, bias, scale, exactRows }, recipe);
      for (let step = run.next(); ; step = run.next()) {
        if (step.done) {
          casts[recipe.id] = step.value;
          return;
        }
        yield bytesOf(step.value);
      }
    }
    const outputs = recipes.map((recipe) => ({
      name: recipe.id,
      dtype: FLOAT32,
      shape: [...batch, n],
      chunks: () => outputRows(recipe),
    }));
    if (options.save) await save(options.save, outputs);
    else for (const { chunks } of outputs) for (const _row of chunks());

    const outputPeak = exactRows.reduce((peak, row) => Math.max(peak, peakOf(row, 0, row.length)), 0);
    return {
      model: "h100",
      x: operandOf(x),
      w: operandOf(w),
      bias: biasTensor ? operandOf(biasTensor) : null,
      shape: [...batch, n],
      scale,
      rows,
      rowsComputed,
      sampled: rowsComputed < rows,
      warnings: holder.warnings,
      casts,
      advice: adviseOnProduct(recipes, casts, budget, { ...sizes, outputPeak }, scale),
    };
  });
}
