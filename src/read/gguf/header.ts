/** A GGUF header: settings, which we mostly step over, and the place of each tensor. */

import { type Source, slice, startsWith } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import { Walk } from "../walk.js";
import { TENSOR_TYPES } from "./types.js";

const STRING = 8;
const ARRAY = 9;
/** The size of a setting, by its type. */
const SETTING_BYTES = [1, 1, 2, 2, 4, 4, 4, 1, undefined, undefined, 8, 8, 8];
const DEFAULT_ALIGNMENT = 32;
const KEPT_SETTINGS = ["general.alignment", "split.no", "split.count", "split.tensors.count"] as const;

type Settings = Partial<Record<(typeof KEPT_SETTINGS)[number], number>>;

interface Entry {
  name: string;
  /** In C order. The file lists the innermost axis first. */
  shape: number[];
  typeNumber: number;
  offset: number;
}

export interface Header {
  bigEndian: boolean;
  settings: Settings;
  tensors: (Entry & { data: Source })[];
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
    checkLimit(this.source.label, LIMITS.nesting, depth);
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

  entry(): Entry {
    const name = this.kept(this.name(this.size()));
    const axes = this.word();
    checkLimit(this.source.label, LIMITS.axes, axes);
    const shape = Array.from({ length: axes }, () => this.size()).reverse();
    this.checkShape(name, shape);
    return { name, shape, typeNumber: this.word(), offset: this.size() };
  }
}

/** Undefined for a type that is newer than our table. */
function bytesOfEntry(walk: Walk, { name, shape, typeNumber }: Entry): number | undefined {
  const type = TENSOR_TYPES[typeNumber];
  if (!type) return undefined;
  const rowLength = shape.at(-1) ?? 1;
  if (rowLength % type.length !== 0)
    throw walk.damaged(
      `the rows of ${quoted(name)} have ${rowLength} values, and ${type.name} has blocks of ${type.length}`,
    );
  return (product(shape) / type.length) * type.bytes;
}

function place(walk: Walk, entries: Entry[], dataStart: number): Header["tensors"] {
  const sized = entries.map((entry) => ({ ...entry, bytes: bytesOfEntry(walk, entry) }));
  sized.sort((left, right) => left.offset - right.offset || (left.bytes ?? 0) - (right.bytes ?? 0));
  return sized.map(({ bytes: known, ...entry }, index) => {
    const start = dataStart + entry.offset;
    const next = sized.at(index + 1);
    const room = next ? next.offset - entry.offset : Math.max(walk.source.size - start, 0);
    const bytes = known ?? room;
    walk.need(start + bytes, quoted(entry.name));
    if (next && bytes > room) throw walk.damaged(`${quoted(entry.name)} overlaps ${quoted(next.name)}`);
    return { ...entry, data: slice(walk.source, start, bytes) };
  });
}

export function readHeader(source: Source): Header {
  const walk = new HeaderWalk(source, "GGUF file");
  if (!startsWith(walk.bytes(4), "GGUF")) throw walk.damaged('it does not start with "GGUF"');
  // Nothing but the version, a small number, tells the byte order.
  const versionBytes = walk.bytes(4);
  walk.bigEndian = versionBytes.readUInt16LE() === 0;
  const version = walk.bigEndian ? versionBytes.readUInt32BE() : versionBytes.readUInt32LE();
  if (version !== 2 && version !== 3) {
    throw new InputError(
      `${source.label} is of GGUF version ${version}, and versions 2 and 3 are read.\nConvert the model again with llama.cpp.`,
    );
  }
  const tensorCount = walk.size();
  checkLimit(source.label, LIMITS.tensors, tensorCount);
  const settings = walk.settings(walk.size());
  const entries = Array.from({ length: tensorCount }, () => walk.entry());
  const alignment = settings["general.alignment"] ?? DEFAULT_ALIGNMENT;
  if (!Number.isInteger(Math.log2(alignment))) throw walk.damaged(`its alignment, ${alignment}, is not a power of two`);
  const aligned = (position: number): number => Math.ceil(position / alignment) * alignment;
  const dataStart = aligned(walk.position);
  const tensors = place(walk, entries, dataStart);
  const end = tensors.reduce((last, { data }) => Math.max(last, data.offset - source.offset + data.size), dataStart);
  const rest = slice(source, Math.min(aligned(end), source.size));
  return { bigEndian: walk.bigEndian, settings, tensors, rest };
}
