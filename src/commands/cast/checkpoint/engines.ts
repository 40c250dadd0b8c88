/** Which serving engines take a checkpoint. The table is from the source of their loaders for NVIDIA GPUs. */

import { expertsOf, isExpert, layerOf } from "../../../model/layers.js";
import { isIntegerFormat } from "../../../numerics/formats.js";
import { isPerRow, isPerTensor } from "../../../numerics/scaling.js";
import { groupSizeOf, isBlockFormat, isPacked, type Packed, type Written } from "../../../output/checkpoint/packing.js";
import { groupBy, sumOf } from "../../../support/collections.js";

type Scheme = "int" | "fp8" | "fp8-block" | "nvfp4" | "mxfp4" | "mxfp6" | "mxfp8";

interface Engine {
  name: string;
  version: string;
  dense: Scheme[];
  experts: Scheme[];
  /** Where it quantises activations too, on a Blackwell GPU, though the config does not ask for that. */
  activations: { dense: Scheme[]; experts: Scheme[] };
  /** For a dense matrix, with the rows of each layer that is fused into it. */
  takesShape(scheme: Scheme, rows: number[], columns: number): boolean;
}

const INT_GROUP_SIZES = [32, 64, 128];
const FP8_BLOCK = 128;

const ENGINES: Engine[] = [
  {
    name: "vLLM",
    version: "0.36",
    dense: ["int", "fp8", "fp8-block", "nvfp4", "mxfp4", "mxfp6", "mxfp8"],
    experts: ["int", "nvfp4", "mxfp4", "mxfp6", "mxfp8"],
    activations: { dense: ["mxfp4", "mxfp8"], experts: ["mxfp8"] },
    // A block must not lie across two fused layers.
    takesShape: (scheme, rows) => scheme !== "fp8-block" || rows.slice(0, -1).every((n) => n % FP8_BLOCK === 0),
  },
  {
    name: "SGLang",
    version: "1.0",
    dense: ["int", "fp8", "nvfp4", "mxfp4"],
    experts: ["int", "nvfp4", "mxfp4"],
    activations: { dense: [], experts: [] },
    takesShape: fitsMarlinTiles,
  },
];

/** The kernel's tiles are 64 by 128, either way round. SGLang pads FP4 to them, integers only in their rows, and not FP8. */
function fitsMarlinTiles(scheme: Scheme, rows: number[], columns: number): boolean {
  if (scheme !== "int" && scheme !== "fp8") return true;
  const stored = sumOf(rows, (count) => count);
  const height = scheme === "int" ? 64 * Math.ceil(stored / 64) : stored;
  return height % 64 === 0 && columns % 64 === 0 && (height % 128 === 0 || columns % 128 === 0);
}

export interface Obstacle {
  /** `fused` is for layers that the engine joins, and whose casts differ. */
  code: "scheme" | "expert-scheme" | "shape" | "fused";
  /** The first layer that meets it, and its cast. */
  layer: string;
  cast: string;
}

/** It speaks of the packed layers, and not of whether the engine serves the architecture. */
export interface EngineSupport {
  name: string;
  version: string;
  takes: boolean;
  obstacle?: Obstacle;
  /** The casts under which it quantises activations too, on a Blackwell GPU. */
  quantisesActivations: string[];
  /** False where this is known only from its source. */
  run: boolean;
}

/** Undefined where no engine has a kernel. */
function schemeOf({ cast }: Packed): Scheme | undefined {
  if (isBlockFormat(cast)) return cast.name as Scheme;
  if (isIntegerFormat(cast.format))
    return isPerRow(cast) || INT_GROUP_SIZES.includes(groupSizeOf(cast) ?? 0) ? "int" : undefined;
  if (isPerRow(cast) || isPerTensor(cast)) return "fp8";
  return cast.scaling.rows === FP8_BLOCK && cast.scaling.columns === FP8_BLOCK ? "fp8-block" : undefined;
}

function kindOf({ name }: Written): "dense" | "experts" {
  return isExpert(name) ? "experts" : "dense";
}

/** How a value was rounded does not show in the checkpoint. */
function layoutOf(entry: Written): string {
  if (!isPacked(entry)) return "plain";
  const { name, scaling } = entry.cast;
  return `${name} ${scaling.rows} ${scaling.columns}`;
}

/** The layers that an engine gives one scheme: those that it fuses, and all the experts of a layer. */
function joinedLayers(entries: Written[]): Written[][] {
  const layers = entries.filter((entry) => entry.fused !== undefined);
  const keyOf = ({ name, fused = name }: Written): string => (isExpert(name) && expertsOf(name)) || fused;
  return [...groupBy(layers, keyOf).values()];
}

function obstacleIn(layers: Written[], engine: Engine): Obstacle | undefined {
  const first = layers.find(isPacked);
  if (!first) return undefined;
  const place = { layer: layerOf(first), cast: first.cast.id };
  const scheme = schemeOf(first);
  const kind = kindOf(first);
  if (new Set(layers.map(layoutOf)).size > 1) return { code: "fused", ...place };
  if (!scheme || !engine[kind].includes(scheme))
    return { code: kind === "dense" ? "scheme" : "expert-scheme", ...place };
  const rows = layers.map(({ source }) => source.values.shape[0]);
  const fits = kind === "experts" || engine.takesShape(scheme, rows, first.source.values.shape[1]);
  return fits ? undefined : { code: "shape", ...place };
}

function quantisesActivations(entry: Packed, { activations }: Engine): boolean {
  return activations[kindOf(entry)].some((scheme) => scheme === schemeOf(entry));
}

/** Empty where nothing is packed, since the model is then as any other. */
export function enginesFor(entries: Written[]): EngineSupport[] {
  const packed = entries.filter(isPacked);
  if (packed.length === 0) return [];
  const joined = joinedLayers(entries);
  return ENGINES.map((engine) => {
    const obstacle = joined.map((layers) => obstacleIn(layers, engine)).find(Boolean);
    const withActivations = obstacle ? [] : packed.filter((entry) => quantisesActivations(entry, engine));
    return {
      name: engine.name,
      version: engine.version,
      takes: !obstacle,
      ...(obstacle && { obstacle }),
      quantisesActivations: [...new Set(withActivations.map(({ cast }) => cast.id))],
      run: false,
    };
  });
}
