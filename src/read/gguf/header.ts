/** A GGUF header: settings, which we mostly step over, and the place of each tensor. */

import { type Source, slice, startsWith } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { FLOAT32 } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import type { Entry } from "../reader.js";
import { unread } from "../skips.js";
import { Walk } from "../walk.js";
import { TENSOR_TYPES, type TensorType } from "./types.js";

const STRING = 8;
const ARRAY = 9;
/** The size of a setting, by its type. */
const SETTING_BYTES = [1, 1, 2, 2, 4, 4, 4, 1, undefined, undefined, 8, 8, 8];
const DEFAULT_ALIGNMENT = 32;
const KEPT_SETTINGS = ["general.alignment", "split.no", "split.count", "split.tensors.count"] as const;

type Settings = Partial<Record<(typeof KEPT_SETTINGS)[number], number>>;

interface Listed {
  name: string;
  /** In C order. The file lists the innermost axis first. */
  shape: number[];
  type: TensorType;
  offset: number;
  /** Undefined for a type that is newer than our table. */
  bytes?: number;
}

export interface Header {
  settings: Settings;
  tensors: Entry[];
  /** What follows the last tensor and its padding. */
  rest: Source;
}

class HeaderWalk extends Walk {
  bigEndian = false;

  word(): number {
    return this.unsigned(4, this.bigEndian);
  }

  size(): number {
    return this.unsigned(8, this.bigEndian);
  }

  skipSettings(type: number, count: number, depth: number): void {
    this.limit(LIMITS.nesting, depth);
    const bytes = SETTING_BYTES[type];
    if (bytes) this.span(count * bytes, "a setting");
    else if (type === STRING) for (let left = count; left > 0; left--) this.span(this.size(), "a setting");
    else if (type === ARRAY)
      for (let left = count; left > 0; left--) this.skipSettings(this.word(), this.size(), depth + 1);
    else throw this.damaged(`a setting has the unknown type ${type}`);
  }

  settings(count: number): Settings {
    const settings: Settings = {};
    for (let left = count; left > 0; left--) {
      const key = this.name(this.size());
      const type = this.word();
      const wanted = KEPT_SETTINGS.find((name) => name === key);
      const bytes = SETTING_BYTES[type];
      if (wanted && bytes) settings[wanted] = this.unsigned(bytes, this.bigEndian);
      else this.skipSettings(type, 1, 0);
    }
    return settings;
  }

  tensor(): Listed {
    const name = this.kept(this.name(this.size()));
    const axes = this.word();
    this.limit(LIMITS.axes, axes);
    const shape = Array.from({ length: axes }, () => this.size()).reverse();
    this.checkShape(name, shape);
    const typeNumber = this.word();
    const offset = this.size();
    const type = TENSOR_TYPES[typeNumber];
    if (!type) return { name, shape, offset, type: { name: `type ${typeNumber}` } };
    const row = shape.at(-1) ?? 1;
    if (row % type.length !== 0)
      throw this.damaged(`${quoted(name)} has rows of ${row} values, and ${type.name} has blocks of ${type.length}`);
    return { name, shape, offset, type, bytes: (product(shape) / type.length) * type.bytes };
  }
}

function entryOf({ name, shape, type }: Listed, source: Source, bigEndian: boolean): Entry {
  const { dtype, scheme } = type;
  if (dtype) return { name, values: { dtype, shape, source, bigEndian } };
  if (scheme) return { name, values: { encoding: "coded", dtype: FLOAT32, shape, scheme, source, bigEndian } };
  return { name, skip: unread(`GGUF ${type.name}`, source.size) };
}

export function readHeader(source: Source): Header {
  const walk = new HeaderWalk(source, "GGUF file");
  if (!startsWith(walk.bytes(4), "GGUF")) throw walk.damaged('it does not start with "GGUF"');
  // Nothing but the version, a small number, tells the byte order.
  const versionBytes = walk.bytes(4);
  walk.bigEndian = versionBytes.readUInt16LE() === 0;
  const version = walk.bigEndian ? versionBytes.readUInt32BE() : versionBytes.readUInt32LE();
  if (version !== 2 && version !== 3) {
    const fact = `${source.label} is of GGUF version ${version}, and versions 2 and 3 are read.`;
    throw new InputError(`${fact}\nConvert the model again with llama.cpp.`);
  }
  const tensorCount = walk.size();
  walk.limit(LIMITS.tensors, tensorCount);
  const settings = walk.settings(walk.size());
  const listed = Array.from({ length: tensorCount }, () => walk.tensor());
  listed.sort((left, right) => left.offset - right.offset || (left.bytes ?? 0) - (right.bytes ?? 0));
  const alignment = settings["general.alignment"] ?? DEFAULT_ALIGNMENT;
  if (!Number.isInteger(Math.log2(alignment))) throw walk.damaged(`its alignment, ${alignment}, is not a power of two`);
  const aligned = (): number => Math.ceil(walk.position / alignment) * alignment;
  const dataStart = aligned();
  const tensors = listed.map((tensor, index) => {
    walk.position = dataStart + tensor.offset;
    const next = listed.at(index + 1);
    const room = next ? next.offset - tensor.offset : Math.max(source.size - walk.position, 0);
    const data = walk.span(tensor.bytes ?? room, quoted(tensor.name));
    if (next && data.size > room) throw walk.damaged(`${quoted(tensor.name)} overlaps ${quoted(next.name)}`);
    return entryOf(tensor, data, walk.bigEndian);
  });
  return { settings, tensors, rest: slice(source, Math.min(aligned(), source.size)) };
}
