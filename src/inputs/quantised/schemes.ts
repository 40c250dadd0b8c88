/** How each library stores a quantised weight, and the `Scaled` values that follow from it. */

import { GPT_OSS, packingOf, partName, scaleNamesOf } from "../../model/quantised.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { FP8_E4M3 } from "../../numerics/formats.js";
import { shapeText } from "../../support/text.js";
import { type Dense, denseBytes } from "../../tensor/dense.js";
import { E8M0, FLOAT32, isInteger } from "../../tensor/dtypes.js";
import type { Masked } from "../../tensor/packed/bitmask.js";
import { bitOffset, type Element } from "../../tensor/packed/elements.js";
import type { Part, Tile } from "../../tensor/packed/parts.js";
import { LONGEST_DEALT_ROW, type Scaled, scalingName } from "../../tensor/packed/scaled.js";
import { isSize, product, sameShape } from "../../tensor/shape.js";
import { readNumbers } from "../../tensor/values.js";
import { type Candidate, optionalPartAt, partAt, quantisedWith } from "./candidate.js";
import { COMFY_FORMATS, comfyFormatOf } from "./comfy.js";
import { blockOf, statedBlocks, weightSettings } from "./grid.js";
import { holdsTwoCodesPerByte, refuseUnapplied } from "./lookalikes.js";

/** What a scheme's name starts with. */
const LIBRARIES = {
  compressedTensors: "compressed-tensors",
  comfy: "ComfyUI",
  deepseek: "DeepSeek",
  gptOss: GPT_OSS,
  modelOpt: "ModelOpt",
  unknown: "scaled",
};

type Library = keyof typeof LIBRARIES;

/** What a scheme decides. The rest of `Scaled` follows from it. */
interface Layout extends Pick<Scaled, "element" | "shape" | "global"> {
  library: Library;
  /** For a format that always has the same blocks. */
  blockFormat?: Cast;
}

function blockFormat(name: "nvfp4" | "mxfp4" | "mxfp6" | "mxfp8"): Pick<Layout, "element" | "blockFormat"> {
  const cast = parseCast(name);
  return { element: { bits: cast.format.storageBits, meaning: cast.format }, blockFormat: cast };
}

/** The weight that one `Candidate` stands for, worked out from the tensors beside it. */
class Weight {
  private readonly parts: Part[] = [];
  private readonly codes: Dense | Masked;
  private readonly scales: Dense;
  private readonly settings: Record<string, unknown>[];

  constructor(
    private readonly candidate: Candidate,
    scaleLeaf: string,
    /** The library that the scales' name gives away. */
    private readonly namedBy: Library | undefined,
    sparse: Masked | undefined,
  ) {
    const { leaf, config, layer } = candidate;
    if (sparse) this.parts.push(...sparse.parts);
    this.codes = sparse ?? this.use(partAt(candidate, leaf));
    const scales = this.use(partAt(candidate, scaleLeaf));
    this.scales = scales.dtype.name === "uint8" ? { ...scales, dtype: E8M0 } : scales;
    if (this.scales.dtype.kind !== "float") throw quantisedWith(`scales of type ${scales.dtype.safetensors}`);
    this.settings = weightSettings(config, layer.prefix.slice(0, -1));
  }

  private use(part: Part): Dense {
    this.parts.push(part);
    return part.values;
  }

  private part(role: string): Dense | undefined {
    const part = optionalPartAt(this.candidate, partName(this.candidate.leaf, role));
    return part && this.use(part);
  }

  private globalScale(suffix: string, divides: boolean): Layout["global"] {
    const values = this.part(suffix);
    if (values?.dtype.kind !== "float" || product(values.shape) !== 1)
      throw quantisedWith(`no single weight_${suffix}`);
    return { value: readNumbers(values, 0, new Float64Array(1))[0], divides };
  }

  /** The shape of the codes, were each byte of them `perByte` values. */
  private widened(perByte: number): number[] {
    const { shape } = this.codes;
    return shape.with(-1, shape[shape.length - 1] * perByte);
  }

  private comfy(formatName: string): Layout {
    const { dtype, shape } = this.codes;
    // Its NVFP4 and MXFP8 have ModelOpt's names, but another order of codes and of scales.
    const meaning = formatName === "" ? dtype.format : COMFY_FORMATS.get(formatName);
    if (!meaning || dtype.bytes !== 1 || this.scales.dtype.bytes === 1)
      throw quantisedWith(`ComfyUI's format ${formatName || "left unsaid"}`);
    return { library: "comfy", element: { bits: 8, meaning: dtype.format ?? meaning }, shape };
  }

  /** gpt-oss gives each block's 16 bytes an axis of their own. */
  private gptOss(): Layout {
    const { shape, dtype } = this.codes;
    if (dtype.name !== "uint8" || shape.length < 3 || shape.at(-1) !== 16 || this.scales.dtype !== E8M0)
      throw quantisedWith("blocks that are not MXFP4");
    const columns = shape[shape.length - 2] * 32;
    return { library: "gptOss", shape: [...shape.slice(0, -2), columns], ...blockFormat("mxfp4") };
  }

  private packedFloats(): Layout {
    const library = "compressedTensors";
    if (this.scales.dtype !== E8M0) {
      const global = this.globalScale("global_scale", true);
      return { library, shape: this.widened(2), ...blockFormat("nvfp4"), global };
    }
    const columns = 32 * (this.scales.shape.at(-1) ?? 0);
    if (8 * (this.codes.shape.at(-1) ?? 0) !== 6 * columns)
      return { library, shape: this.widened(2), ...blockFormat("mxfp4") };
    return { library, shape: this.codes.shape.with(-1, columns), ...blockFormat("mxfp6") };
  }

  private packedIntegers(): Layout {
    const stored = this.codes.shape;
    const recorded = this.part("shape");
    if (!recorded || !sameShape(recorded.shape, [stored.length]) || !isInteger(recorded.dtype))
      throw quantisedWith("no weight_shape");
    const shape = [...readNumbers(recorded, 0, new Float64Array(stored.length))];
    const stated = statedWidths(this.settings);
    // Earlier versions kept whole codes in each word, which only a config can tell from wider codes.
    const elements = (stated.length > 0 ? stated : INTEGER_WIDTHS).flatMap((bits): Element[] => {
      const element = { bits, meaning: "offset" } as const;
      return stated.length > 0 && 32 % bits > 0 ? [element, { ...element, wholeWords: true }] : [element];
    });
    let fitting = elements.filter((element) =>
      sameShape(stored, shape.with(-1, wordsFor(element, shape[shape.length - 1]))),
    );
    // A short row takes as many words either way.
    const keepsWhole = keepsWholeWords(this.candidate.config);
    if (fitting.length === 2 && fitting[0].bits === fitting[1].bits)
      fitting = fitting.filter(({ wholeWords = false }) => wholeWords === keepsWhole);
    if (fitting.length !== 1 || !shape.every(isSize))
      throw quantisedWith(`codes of shape ${shapeText(stored)}, whose width cannot be told from ${shapeText(shape)}`);
    return { library: "compressedTensors", element: fitting[0], shape };
  }

  private libraryOfPlainCodes(): Library {
    const { quant_method: method, quant_algo: algorithm } = this.candidate.config;
    if (this.namedBy) return this.namedBy;
    if (method === "modelopt" || algorithm !== undefined) return "modelOpt";
    return method === "compressed-tensors" ? "compressedTensors" : "unknown";
  }

  private plainCodes(): Layout {
    const { dtype, shape } = this.codes;
    const library = this.libraryOfPlainCodes();
    const hasMxScales = this.scales.dtype === E8M0 && library !== "deepseek";
    if (dtype.safetensors === "F8_E4M3" && hasMxScales) return { library, shape, ...blockFormat("mxfp8") };
    if (dtype.format) return { library, element: { bits: 8, meaning: dtype.format }, shape };
    if (dtype.name === "uint8" && this.scales.dtype.format?.name === FP8_E4M3.name) {
      const global = this.globalScale("scale_2", false);
      return { library: "modelOpt", shape: this.widened(2), ...blockFormat("nvfp4"), global };
    }
    if (dtype.name === "int8" && library === "deepseek")
      return { library, shape: this.widened(2), ...blockFormat("mxfp4") };
    if (dtype.name !== "int8" || hasMxScales) throw quantisedWith(`${dtype.name} codes in a layout that is not known`);
    if (library === "unknown" && holdsTwoCodesPerByte(this.parts[0].values.source, this.candidate))
      throw quantisedWith("two codes in each byte, in an order that the file does not give");
    const stated = statedWidths(this.settings);
    const usedBits = stated.length === 1 ? stated[0] : undefined;
    return { library, element: { bits: 8, meaning: "signed", usedBits }, shape };
  }

  private layout(): Layout {
    const packing = packingOf(this.candidate.leaf);
    const { dtype } = this.codes;
    const comfyFormat = comfyFormatOf(this.candidate);
    if (comfyFormat !== undefined) return this.comfy(comfyFormat);
    if (packing === "blocks") return this.gptOss();
    if (packing === "packed" && dtype.name === "int32") return this.packedIntegers();
    if (packing === "packed" && dtype.name === "uint8") return this.packedFloats();
    return this.plainCodes();
  }

  private zerosOf({ element, shape }: Layout, block: Tile): Scaled["zeros"] {
    const values = this.part("zero_point");
    const isAsymmetric = this.settings.length > 0 && this.settings.every(({ symmetric }) => symmetric === false);
    if (!values && isAsymmetric) throw quantisedWith("no weight_zero_point");
    if (!values) return undefined;
    const grid = this.scales.shape;
    const isWords = values.dtype.name === "int32" && element.meaning === "offset" && block.rows === 1;
    const mayBePacked = isWords && grid.length === shape.length;
    if (mayBePacked && sameShape(values.shape, grid.with(-2, wordsFor(element, shape[shape.length - 2]))))
      return { values, packed: true };
    if (values.dtype.kind === "complex" || product(values.shape) !== product(grid))
      throw quantisedWith(`zero points of shape ${shapeText(values.shape)}, which do not fit its scales`);
    return { values, packed: false };
  }

  private columnBlocksOf(columns: number): Dense | undefined {
    const values = this.part("g_idx");
    if (!values) return undefined;
    if (!isInteger(values.dtype) || !sameShape(values.shape, [columns]) || columns > LONGEST_DEALT_ROW)
      throw quantisedWith(`a weight_g_idx of shape ${shapeText(values.shape)}`);
    // One that was never calibrated is all −1, and stands for the plain order.
    return readNumbers(values, 0, new Float64Array(columns)).includes(-1) ? undefined : values;
  }

  decoded(): Scaled {
    const layout = this.layout();
    const { library, element, shape, blockFormat: named, global } = layout;
    const { scales, codes, parts } = this;
    const stated = named?.scaling
      ? [{ rows: 1, columns: named.scaling.columns }]
      : statedBlocks(this.candidate.config, this.settings);
    const block = blockOf(shape, scales.shape, stated);
    if (!block || (named && block !== stated[0]))
      throw quantisedWith(
        `scales of shape ${shapeText(scales.shape)}, which do not fit a weight of ${shapeText(shape)}`,
      );
    const { bits, meaning, usedBits = bits } = element;
    const isFloat = typeof meaning !== "string";
    const codeType = named?.name.toUpperCase() ?? (isFloat ? "FP8" : `INT${usedBits}`);
    return {
      encoding: "scaled",
      dtype: FLOAT32,
      shape,
      scheme: `${codes.encoding ? codes.scheme : LIBRARIES[library]} ${codeType}`,
      castId: isFloat ? (named?.name ?? `${meaning.name}:${scalingName(block, shape)}`) : undefined,
      element,
      codes: codes.encoding ? codes : codes.source,
      rowBytes: denseBytes(codes) / product(shape.slice(0, -1)),
      block,
      scales,
      global,
      zeros: this.zerosOf(layout, block),
      columnBlocks: this.columnBlocksOf(shape[shape.length - 1]),
      parts,
    };
  }
}

const INTEGER_WIDTHS = [1, 2, 3, 4, 5, 6, 7, 8];

function statedWidths(settings: Record<string, unknown>[]): number[] {
  return INTEGER_WIDTHS.filter((bits) =>
    settings.some(({ type = "int", num_bits }) => type === "int" && num_bits === bits),
  );
}

/** Codes cross words from compressed-tensors 0.18 on. Undefined if the config names no version. */
function keepsWholeWords({ version }: Record<string, unknown>): boolean | undefined {
  const numbers = typeof version === "string" && /^(\d+)\.(\d+)/.exec(version);
  return numbers ? Number(numbers[1]) === 0 && Number(numbers[2]) < 18 : undefined;
}

function wordsFor(element: Element, count: number): number {
  return Math.ceil((bitOffset(element, count - 1) + element.bits) / 32);
}

/** Undefined if the codes have no scale under a name that we know. */
export function scaledWeight(candidate: Candidate, sparse?: Masked): Scaled | undefined {
  const [scaleLeaf, library] = scaleNamesOf(candidate.leaf).find(([leaf]) => candidate.layer.tensors.has(leaf)) ?? [];
  if (!scaleLeaf) return undefined;
  const weight = new Weight(candidate, scaleLeaf, library, sparse).decoded();
  refuseUnapplied(candidate, weight.parts);
  return weight;
}
