/** A recipe is a cast of the operands, with the way in which one GPU adds up their products. */
import { type Behaviour, type Cast, castNames, DEFAULT_CASTS, distinctById, parseCast } from "../../numerics/casts.js";
import { type Format, FP8_E4M3, FP8_E5M2, namedFormat } from "../../numerics/formats.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";
import { InputError, type Warning } from "../../support/errors.js";
import { didYouMean } from "../../support/suggestions.js";
import { listed, quoted } from "../../support/text.js";
import { type Adder, GPUS, type Gpu, type OperandKind } from "./gpus.js";

export interface Recipe {
  id: string;
  gpu: Gpu;
  kind: OperandKind;
  /** What is done to X. */
  cast: Cast;
  wCast: Cast;
  /** Whether the accumulator is FP16, and not float32. */
  acc16: boolean;
  /** Whether an FP8 sum stays in the tensor core for all of K, as with PyTorch's `use_fast_accum`. */
  fast: boolean;
  adder: Adder;
}

interface RecipeChoices {
  gpu: Gpu;
  formats?: string | readonly string[];
  wFormat?: string;
  behaviour: Partial<Behaviour>;
}

const SUMMING_OPTIONS = ["acc16", "fast"];
const FP8_NAMES = [FP8_E4M3.name, FP8_E5M2.name];

function kindOf(cast: Cast, text: string): OperandKind {
  const { name, scaling } = cast;
  if (!scaling && (name === "fp16" || name === "bf16" || name === "tf32")) return name;
  if (FP8_NAMES.includes(name) && (!scaling || isPerTensor(cast) || isPerRow(cast))) return "fp8";
  throw new InputError(
    `there is no tensor-core model for ${quoted(text)}.\n` +
      "There are fp16, fp16:acc16, bf16 and tf32, and fp8-e4m3 and fp8-e5m2 with :per-tensor or :per-row, and :fast.",
  );
}

function adderOf(gpu: Gpu, kind: OperandKind, cast: Cast, text: string): Adder {
  const adder = gpu.adders[kind];
  if (!adder) {
    const others = GPUS.filter(({ adders }) => adders[kind]).map(({ name }) => name);
    throw new InputError(
      `${gpu.name} tensor cores have no ${kind.toUpperCase()}, so ${quoted(text)} does not exist there.\n` +
        `Leave it out, or pass another --gpu: ${listed(others, others.length)} have it.`,
    );
  }
  // The rounding tells the software: cuBLAS rounds to nearest-even, and wmma has only the other two.
  return adder.wmmaGroup && cast.rounding !== "nearest-even" ? { ...adder, group: adder.wmmaGroup } : adder;
}

function parseRecipe(text: string, { gpu, behaviour }: RecipeChoices, wFormat: Format | undefined): Recipe {
  const [name, ...options] = text.trim().toLowerCase().split(":");
  for (const option of options) {
    const hint = SUMMING_OPTIONS.includes(option) ? "" : didYouMean(option, SUMMING_OPTIONS);
    if (hint) throw new InputError(`unknown option ${quoted(option)} in ${quoted(text)}.${hint}`);
  }
  const cast = parseCast([name, ...options.filter((option) => !SUMMING_OPTIONS.includes(option))].join(":"), behaviour);
  const kind = kindOf(cast, text);
  const acc16 = options.includes("acc16");
  const fast = options.includes("fast");
  if (acc16 && kind !== "fp16")
    throw new InputError(`only fp16 has a model with an FP16 accumulator, so ${quoted(text)} has none.`);
  if (fast && kind !== "fp8")
    throw new InputError(`only FP8 has fast accumulation, so ${quoted(text)} does not exist.`);
  const id = [cast.id, ...SUMMING_OPTIONS.filter((option) => options.includes(option))].join(":");
  const wCast = wFormat && kind === "fp8" ? parseCast(cast.id.replace(cast.name, wFormat.name)) : cast;
  return { id, gpu, kind, cast, wCast, acc16, fast, adder: adderOf(gpu, kind, cast, text) };
}

function parseWFormat(text: string): Format {
  const format = namedFormat(text.trim());
  if (format && FP8_NAMES.includes(format.name)) return format;
  throw new InputError(
    `--w-format is fp8-e4m3 or fp8-e5m2, and not ${quoted(text)}.\nW takes its scaling and rounding from each cast in -f.`,
  );
}

export function recipesOf(choices: RecipeChoices): Recipe[] {
  const wFormat = choices.wFormat === undefined ? undefined : parseWFormat(choices.wFormat);
  const defaults = ["fp16:acc16", ...DEFAULT_CASTS.filter((name) => name in choices.gpu.adders)];
  const recipes = castNames(choices.formats ?? defaults).map((text) => parseRecipe(text, choices, wFormat));
  if (wFormat && !recipes.some(({ kind }) => kind === "fp8"))
    throw new InputError(
      "--w-format is for FP8 casts, and none is selected.\nName X's, such as -f fp8-e5m2:per-tensor.",
    );
  return distinctById(recipes);
}

export function recipeWarnings(recipes: readonly Recipe[]): Warning[] {
  if (!recipes.some(({ cast, wCast }) => cast.name === FP8_E5M2.name && wCast.name === FP8_E5M2.name)) return [];
  const message =
    "tensor cores multiply E5M2 by E5M2, but cuBLAS and PyTorch do not. For a gradient times a weight, pass --w-format fp8-e4m3.";
  return [{ file: null, code: "e5m2-by-e5m2", message }];
}
