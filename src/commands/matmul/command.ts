import type { ReadOptions } from "../../inputs/inputs.js";
import { type HeldTensor, holding, operandOf } from "../../inputs/open-tensors.js";
import { readTransposed, readWhole, survey } from "../../measure/operands.js";
import { behaviourOf, type Options, readOptionsOf, type Surroundings } from "../../options/common.js";
import * as flags from "../../options/flags.js";
import { parseScale, parseShare } from "../../options/quantities.js";
import { checkSave, save } from "../../output/operands.js";
import { DEFAULT_BUDGET } from "../../report/advice.js";
import { InputError } from "../../support/errors.js";
import { shapeText } from "../../support/text.js";
import { FLOAT32 } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { countOf, type Values } from "../../tensor/values.js";
import { type CommandSpec, outcomeOf } from "../spec.js";
import { advise } from "./advice.js";
import { parseGpu } from "./gpus.js";
import { type ProductStats, simulateProduct } from "./product.js";
import { recipesOf, recipeWarnings } from "./recipes.js";
import { affordableRows, everyRow, outputBound, sampledRows, WORK_BUDGET } from "./rows.js";
import { type MatmulResult, viewOf } from "./view.js";

interface MatmulOptions extends Omit<Options, "shape"> {
  /** One for both operands, or X's and then W's. */
  shape?: readonly string[];
  gpu?: string;
  wFormat?: string;
  bias?: string;
  transposeW?: boolean;
  save?: string;
}

function layoutsOf(options: MatmulOptions, stdin: Surroundings["stdin"]): [x: ReadOptions, w: ReadOptions] {
  const shapes = options.shape ?? [];
  if (shapes.length > 2)
    throw new InputError(`--shape is given ${shapes.length} times.\nGive X's and then W's. A raw bias needs none.`);
  const layoutOf = (shape: string | undefined): ReadOptions =>
    readOptionsOf({ ...options, shape, output: options.save }, { stdin });
  return [layoutOf(shapes.at(0)), layoutOf(shapes.at(-1))];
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

function biasOf(bias: HeldTensor | undefined, n: number): Float64Array {
  if (!bias) return new Float64Array(n);
  if (countOf(bias.values) === n && (bias.values.shape.at(-1) ?? 1) === n) return readWhole(bias);
  throw new InputError(`the bias has shape ${shapeText(bias.values.shape)}, and the product needs ${shapeText([n])}.`);
}

export async function matmul(
  [xPath, wPath]: string[],
  options: MatmulOptions,
  { stdin, onProgress }: Surroundings,
  workBudget = WORK_BUDGET,
): Promise<MatmulResult> {
  const gpu = parseGpu(options.gpu ?? "h100");
  const recipes = recipesOf({ ...options, gpu, behaviour: behaviourOf(options) });
  const scale = parseScale(options.scale ?? 1, "--scale");
  const budget = parseShare(options.budget ?? DEFAULT_BUDGET, "--budget");
  const [xLayout, wLayout] = layoutsOf(options, stdin);
  return holding(async (holder) => {
    const x = await holder.oneTensor(xPath, "X", xLayout);
    const w = await holder.oneTensor(wPath, "W", wLayout);
    const [k, n] = sizesOf(x.values, w.values, options.transposeW ?? false);
    const biasLayout = { ...wLayout, shape: wLayout.shape && [n] };
    const biasTensor =
      options.bias === undefined ? undefined : await holder.oneTensor(options.bias, "the bias", biasLayout);
    checkSave(options.save, holder);
    const bias = biasOf(biasTensor, n);
    const weights = options.transposeW ? readTransposed(w) : readWhole(w);
    const batch = x.values.shape.slice(0, -1);
    const rows = product(batch);
    const affordable = options.all || options.save ? rows : affordableRows(k, n, recipes.length, workBudget);
    const rowsComputed = Math.min(rows, affordable);
    const sampled = rowsComputed < rows;

    const casts: Record<string, ProductStats> = {};
    // A sample always has the row that is likeliest to overflow.
    const { at, ...sizes } = survey(x);
    let done = 0;
    function* watchedRows(): Generator<Float64Array> {
      const chosen = sampled ? sampledRows(x, k, rowsComputed, Math.floor(at / k)) : everyRow(x, k);
      for (const row of chosen) {
        onProgress?.(done++, rowsComputed * recipes.length);
        yield row;
      }
    }
    const task = { rows: watchedRows, w: weights, bias, xAmax: sizes.amax, scale, exactRows: [], outputAmax: 0 };
    const outputs = recipes.map((recipe) => ({
      name: recipe.id,
      dtype: FLOAT32,
      shape: [...batch, n],
      chunks: () => simulateProduct(task, recipe, casts),
    }));
    if (options.save) await save(options.save, outputs);
    else for (const { chunks } of outputs) for (const _row of chunks());

    const needsBound = sampled && recipes.some(({ acc16 }) => acc16);
    const unseenBound = needsBound ? outputBound(everyRow(x, k), weights, bias) : 0;
    return {
      model: gpu.name,
      x: operandOf(x),
      w: operandOf(w),
      wFormat: (options.wFormat && recipes.find(({ kind }) => kind === "fp8")?.wCast.name) ?? null,
      bias: biasTensor ? operandOf(biasTensor) : null,
      shape: [...batch, n],
      scale,
      rows,
      rowsComputed,
      sampled,
      warnings: [...holder.warnings, ...recipeWarnings(recipes)],
      casts,
      advice: advise(recipes, casts, budget, { ...sizes, outputAmax: task.outputAmax, unseenBound, scale }),
    };
  });
}

export const MATMUL: CommandSpec = {
  arguments: { "<x>": "shape (..., K); FILE::NAME picks one tensor", "<w>": "shape (K, N), of at most 2^27 values" },
  flags: {
    Formats: {
      ...flags.formats("fp16:acc16,fp16,bf16,tf32"),
      "--gpu <name>": "v100, a100, ada, h100 (default) or b200, or a card such as l40s, rtx4090 or h200",
      "--w-format <format>": "W's format in the FP8 casts, if it is not X's",
      ...flags.BEHAVIOUR,
      ...flags.scale("multiply X and the bias by a loss scale, and divide Y by it"),
    },
    Input: {
      "--bias <b>": "shape (N)",
      "--transpose-w": "W has shape (N, K), as a PyTorch Linear weight does",
      ...flags.LAYOUT,
      "--shape <sizes>": flags.repeatable("a raw dump's shape, such as 64,128; give it twice for X's and W's"),
    },
    Advice: { "--budget <share>": "the L2 error that the recommendation may spend (default: 0.5%)" },
    Output: {
      "--all": "compute every row, even if that takes over ten seconds",
      "--save <file.npz>": "write each Y as float32 under its cast's id; computes every row",
      ...flags.AS_JSON,
    },
  },
  examples: [
    "matmul x.npy w.npy --bias b.npy",
    "matmul acts.npz::fc1 model.pt::fc1.weight --transpose-w",
    "matmul grad.npy w.npy --scale 2^16 -f fp16,tf32:toward-zero",
    "matmul x.npy w.npy --gpu rtx4090 -f fp8-e4m3:per-row:fast",
    "matmul g.npy w.npy -f fp8-e5m2:per-tensor --w-format fp8-e4m3",
    "matmul x.bin w.bin --dtype float16 --shape 8,64 --shape 64,32",
  ],
  run: async (paths, options, surroundings) => outcomeOf(await matmul(paths, options, surroundings), viewOf),
};
