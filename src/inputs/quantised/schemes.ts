/** How each library stores a quantised weight, and the `Scaled` values that follow from it. */

import { GPT_OSS, packingOf, partName, scaleNamesOf } from "../../model/quantised.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { FP8_E4M3, FP8_E5M2 } from "../../numerics/formats.js";
import { shapeText } from "../../support/text.js";
import type { Dense } from "../../tensor/dense.js";
import { E8M0, FLOAT32, isInteger } from "../../tensor/dtypes.js";
import type { Masked } from "../../tensor/packed/bitmask.js";
import { bitOffset, type Element } from "../../tensor/packed/elements.js";
import type { Part, Tile } from "../../tensor/packed/parts.js";
import { LONGEST_DEALT_ROW, SCALED, type Scaled } from "../../tensor/packed/scaled.js";
import { isSize, product, sameShape } from "../../tensor/shape.js";
import { readNumbers, sourcesOf } from "../../tensor/values.js";
import {
  INTEGER_WIDTHS,
  keepsWholeWords,
  type Settings,
  statedBlocks,
  statedWidths,
  weightSettings,
} from "./config.js";
import { type Layer, quantisedWith } from "./layers.js";
import { comfyFormatOf, holdsTwoCodesPerByte, refuseUnapplied } from "./lookalikes.js";

/** What a scheme's name starts with. */
const LIBRARIES = {
  compressedTensors: "compressed-tensors",
  comfy: "ComfyUI",
  deepseek: "DeepSeek",
  gptOss: GPT_OSS,
  modelOpt: "ModelOpt",
  unknown: "scaled",
};
/** ComfyUI's names for the FP8 types, whose codes it may store as plain bytes. */
const COMFY_FORMATS = new Map([
  ["float8_e4m3fn", FP8_E4M3],
  ["float8_e5m2", FP8_E5M2],
]);
/** Without a config, tiles are taken to be square. Only one power of two can then give a grid of more than one. */
const USUAL_TILES = [16, 32, 64, 128, 256].map((size) => ({ rows: size, columns: size }));

type Library = keyof typeof LIBRARIES;

/** The tensors that every scheme has, and the way to the others. */
interface Stored {
  codes: Dense | Masked;
  scales: Dense;
  config: Settings;
  /** The config's own for this layer. */
  settings: Settings[];
  /** Takes the tensor with this role, such as "zero_point", as one more part of the weight. */
  take(role: string): Dense | undefined;
}

/** What a scheme decides. The rest of `Scaled` follows from it. */
interface Layout extends Pick<Scaled, "element" | "shape" | "global"> {
  library: Library;
  /** For a format that always has the same blocks. */
  blockFormat?: Cast;
}

/** `stored` is the shape of the bytes that hold the codes. */
function inBlocks(library: Library, name: "nvfp4" | "mxfp4" | "mxfp6" | "mxfp8", stored: number[]): Layout {
  const blockFormat = parseCast(name);
  const { format } = blockFormat;
  const shape = stored.with(-1, (8 * stored[stored.length - 1]) / format.storageBits);
  return { library, blockFormat, element: { bits: format.storageBits, meaning: format }, shape };
}

function nvfp4(library: Library, { codes, take }: Stored, role: string, divides: boolean): Layout {
  const values = take(role);
  if (values?.dtype.kind !== "float" || product(values.shape) !== 1) throw quantisedWith(`no single weight_${role}`);
  const [value] = readNumbers(values, 0, new Float64Array(1));
  return { ...inBlocks(library, "nvfp4", codes.shape), global: { value, divides } };
}

/** Its NVFP4 and MXFP8 have ModelOpt's names, but another order of codes and of scales. */
function comfy({ codes: { dtype, shape }, scales }: Stored, formatName: string): Layout {
  const meaning = formatName === "" ? dtype.format : COMFY_FORMATS.get(formatName);
  if (!meaning || dtype.bytes !== 1 || scales.dtype.bytes === 1)
    throw quantisedWith(`ComfyUI's format ${formatName || "left unsaid"}`);
  return { library: "comfy", element: { bits: 8, meaning: dtype.format ?? meaning }, shape };
}

/** gpt-oss gives each block's 16 bytes an axis of their own. */
function gptOss({ codes: { dtype, shape }, scales }: Stored): Layout {
  if (dtype.name !== "uint8" || shape.length < 3 || shape.at(-1) !== 16 || scales.dtype !== E8M0)
    throw quantisedWith("blocks that are not MXFP4");
  return inBlocks("gptOss", "mxfp4", [...shape.slice(0, -2), product(shape.slice(-2))]);
}

function packedFloats(stored: Stored): Layout {
  const { codes, scales } = stored;
  if (scales.dtype !== E8M0) return nvfp4("compressedTensors", stored, "global_scale", true);
  // 32 codes of 6 bits take 24 bytes.
  const isFp6 = codes.shape.at(-1) === 24 * (scales.shape.at(-1) ?? 0);
  return inBlocks("compressedTensors", isFp6 ? "mxfp6" : "mxfp4", codes.shape);
}

/** `shape`, with the codes along `axis` packed into 32-bit words. `axis` counts from the end. */
function inWords(element: Element, shape: number[], axis: number): number[] {
  const bits = bitOffset(element, shape[shape.length + axis] - 1) + element.bits;
  return shape.with(axis, Math.ceil(bits / 32));
}

function packedIntegers({ codes, config, settings, take }: Stored): Layout {
  const axes = codes.shape.length;
  const recorded = take("shape");
  if (!recorded || !sameShape(recorded.shape, [axes]) || !isInteger(recorded.dtype))
    throw quantisedWith("no weight_shape");
  const shape = [...readNumbers(recorded, 0, new Float64Array(axes))];
  const stated = statedWidths(settings);
  // Earlier versions kept whole codes in each word, which only a config can tell from wider codes.
  const elements = (stated.length > 0 ? stated : INTEGER_WIDTHS).flatMap((bits): Element[] => {
    const element = { bits, meaning: "offset" } as const;
    return stated.length > 0 && 32 % bits > 0 ? [element, { ...element, wholeWords: true }] : [element];
  });
  let fitting = elements.filter((element) => sameShape(codes.shape, inWords(element, shape, -1)));
  // A short row takes as many words either way.
  if (fitting.length === 2 && fitting[0].bits === fitting[1].bits)
    fitting = fitting.filter(({ wholeWords = false }) => wholeWords === keepsWholeWords(config));
  if (fitting.length !== 1 || !shape.every(isSize))
    throw quantisedWith(
      `codes of shape ${shapeText(codes.shape)}, whose width cannot be told from ${shapeText(shape)}`,
    );
  return { library: "compressedTensors", element: fitting[0], shape };
}

function libraryOf({ quant_method: method, quant_algo: algorithm }: Settings): Library {
  if (method === "modelopt" || algorithm !== undefined) return "modelOpt";
  return method === "compressed-tensors" ? "compressedTensors" : "unknown";
}

function plainCodes(stored: Stored, library: Library): Layout {
  const { codes, scales } = stored;
  const { dtype, shape } = codes;
  const hasMxScales = scales.dtype === E8M0 && library !== "deepseek";
  if (dtype.safetensors === "F8_E4M3" && hasMxScales) return inBlocks(library, "mxfp8", shape);
  if (dtype.format) return { library, element: { bits: 8, meaning: dtype.format }, shape };
  if (dtype.name === "uint8" && scales.dtype.format?.name === FP8_E4M3.name)
    return nvfp4("modelOpt", stored, "scale_2", false);
  if (dtype.name === "int8" && library === "deepseek") return inBlocks(library, "mxfp4", shape);
  if (dtype.name !== "int8" || hasMxScales) throw quantisedWith(`${dtype.name} codes in a layout that is not known`);
  if (library === "unknown" && holdsTwoCodesPerByte(sourcesOf(codes)[0], stored.config))
    throw quantisedWith("two codes in each byte, in an order that the file does not give");
  const stated = statedWidths(stored.settings);
  const usedBits = stated.length === 1 ? stated[0] : undefined;
  return { library, element: { bits: 8, meaning: "signed", usedBits }, shape };
}

/** `namedBy` is the library that the scales' name gives away. */
function layoutOf(stored: Stored, layer: Layer, leaf: string, namedBy: Library | undefined): Layout {
  const packing = packingOf(leaf);
  const comfyFormat = comfyFormatOf(layer);
  if (comfyFormat !== undefined) return comfy(stored, comfyFormat);
  if (packing === "blocks") return gptOss(stored);
  if (packing === "packed" && stored.codes.dtype.name === "int32") return packedIntegers(stored);
  if (packing === "packed" && stored.codes.dtype.name === "uint8") return packedFloats(stored);
  return plainCodes(stored, namedBy ?? libraryOf(stored.config));
}

/** Blocks at the edges are short, so dividing the shapes does not give one: DeepSeek-V3 has 576 rows in 5 tiles of 128. */
function blockOf({ scales, config, settings }: Stored, { shape, blockFormat }: Layout): Tile {
  const grid = scales.shape;
  const [rows, columns] = shape.slice(-2);
  const sizesOf = (sizes: number[]): number[] => sizes.filter((size) => size !== 1);
  // ModelOpt saves a row's scale without a last axis, and a tile's with two more.
  const fits = (block: Tile): boolean => {
    const wanted = [...shape.slice(0, -2), Math.ceil(rows / block.rows), Math.ceil(columns / block.columns)];
    return grid.length === shape.length ? sameShape(grid, wanted) : sameShape(sizesOf(grid), sizesOf(wanted));
  };
  const anyFitting = (stated: Tile[]): Tile | undefined => {
    const whole = { rows, columns };
    if (product(grid) === 1) return stated.find(fits) ?? whole;
    const groups = grid.length === shape.length ? grid[grid.length - 1] : 1;
    const evenGroups = groups > 0 && columns % groups === 0 ? [{ rows: 1, columns: columns / groups }] : [];
    return [...stated, whole, ...evenGroups, ...(stated.length > 0 ? [] : USUAL_TILES)].find(fits);
  };
  const fixed = blockFormat?.scaling?.columns;
  const block = fixed ? [{ rows: 1, columns: fixed }].find(fits) : anyFitting(statedBlocks(config, settings));
  if (block) return block;
  throw quantisedWith(`scales of shape ${shapeText(grid)}, which do not fit a weight of ${shapeText(shape)}`);
}

function zerosOf({ scales, settings, take }: Stored, { element, shape }: Layout, block: Tile): Scaled["zeros"] {
  const values = take("zero_point");
  const isAsymmetric = settings.length > 0 && settings.every(({ symmetric }) => symmetric === false);
  if (!values && isAsymmetric) throw quantisedWith("no weight_zero_point");
  if (!values) return undefined;
  const grid = scales.shape;
  const isWords = values.dtype.name === "int32" && element.meaning === "offset" && block.rows === 1;
  if (isWords && grid.length === shape.length && sameShape(values.shape, inWords(element, grid, -2)))
    return { values, packed: true };
  if (values.dtype.kind === "complex" || product(values.shape) !== product(grid))
    throw quantisedWith(`zero points of shape ${shapeText(values.shape)}, which do not fit its scales`);
  return { values, packed: false };
}

function columnBlocksOf({ take }: Stored, columns: number): Dense | undefined {
  const values = take("g_idx");
  if (!values) return undefined;
  if (!isInteger(values.dtype) || !sameShape(values.shape, [columns]) || columns > LONGEST_DEALT_ROW)
    throw quantisedWith(`a weight_g_idx of shape ${shapeText(values.shape)}`);
  // One that was never calibrated is all −1, and stands for the plain order.
  return readNumbers(values, 0, new Float64Array(columns)).includes(-1) ? undefined : values;
}

/** Undefined if the codes at `leaf`, for which `sparse` may stand, have no scale under a name that we know. */
export function scaledWeight(layer: Layer, leaf: string, sparse?: Masked): Scaled | undefined {
  const [scaleLeaf, namedBy] = scaleNamesOf(leaf).find(([name]) => layer.tensors.has(name)) ?? [];
  if (!scaleLeaf) return undefined;
  const parts = [...(sparse?.parts ?? [])];
  const use = (part: Part): Dense => {
    parts.push(part);
    return part.values;
  };
  const take = (role: string): Dense | undefined => {
    const part = layer.optionalPart(partName(leaf, role));
    return part && use(part);
  };
  const codes = sparse ?? use(layer.part(leaf));
  let scales = use(layer.part(scaleLeaf));
  if (scales.dtype.name === "uint8") scales = { ...scales, dtype: E8M0 };
  if (scales.dtype.kind !== "float") throw quantisedWith(`scales of type ${scales.dtype.safetensors}`);
  const config = layer.model.config();
  const stored = { codes, scales, config, settings: weightSettings(config, layer.name), take };

  const layout = layoutOf(stored, layer, leaf, namedBy);
  const { library, element, shape, global } = layout;
  const block = blockOf(stored, layout);
  const zeros = zerosOf(stored, layout, block);
  const columnBlocks = columnBlocksOf(stored, shape[shape.length - 1]);
  refuseUnapplied(layer, leaf, parts);
  const blockFormat = layout.blockFormat?.name;
  const codeType = typeof element.meaning === "string" ? `INT${element.usedBits ?? element.bits}` : "FP8";
  const scheme = `${sparse?.scheme ?? LIBRARIES[library]} ${blockFormat?.toUpperCase() ?? codeType}`;
  const scaling = { blockFormat, block, scales, global, zeros, columnBlocks };
  return { encoding: SCALED, dtype: FLOAT32, shape, scheme, parts, element, codes, ...scaling };
}
