/** safetensors: a JSON header that places each tensor in the bytes that follow it. */

import { checkReaches, cutShort, damaged, readUpTo, type Source, slice } from "../bytes/source.js";
import type { Listed } from "../model/quantised.js";
import { isRecord } from "../support/collections.js";
import type { InputError } from "../support/errors.js";
import { checkLimit, LIMITS, overLimit } from "../support/limits.js";
import { counted, grouped, quoted } from "../support/text.js";
import { sizeFault } from "../tensor/dense.js";
import { findDtype } from "../tensor/dtypes.js";
import { isSize } from "../tensor/shape.js";
import type { Entry, ReadContext } from "./reader.js";
import { unread } from "./skips.js";

export const METADATA_KEY = "__metadata__";
const LENGTH_BYTES = 8;

type Fields = Record<string, unknown>;

export interface StoredTensor extends Listed {
  /** The header's own name for the type. */
  typeName: string;
  source: Source;
}

function damagedHeader({ label }: Source, why: string): InputError {
  return damaged(label, "safetensors file", why);
}

function parseJson(data: Source, text: string): Fields {
  try {
    const header: unknown = JSON.parse(text);
    if (isRecord(header)) return header;
  } catch {}
  throw damagedHeader(data, "its header is not a JSON object");
}

function tensorOf(data: Source, name: string, { dtype, shape }: Fields, offsets: unknown): StoredTensor {
  if (typeof dtype !== "string") throw damagedHeader(data, `${quoted(name)} has no dtype`);
  if (!Array.isArray(shape) || !shape.every(isSize))
    throw damagedHeader(data, `the shape of ${quoted(name)} is not a list of sizes`);
  checkLimit(data.label, LIMITS.axes, shape.length);
  if (!Array.isArray(offsets) || offsets.length !== 2 || !offsets.every(isSize) || offsets[0] > offsets[1])
    throw damagedHeader(data, `the data_offsets of ${quoted(name)} are not a begin and an end`);
  const [begin, end] = offsets;
  // Our Python side hands tensors over in this format, under the names that NumPy and PyTorch give their types.
  const known = findDtype("safetensors", dtype) ?? findDtype("name", dtype);
  const source = slice(data, begin, end - begin);
  const fault = known && sizeFault(name, { dtype: known, shape, source });
  if (fault) throw damagedHeader(data, fault);
  return { name, typeName: dtype, dtype: known, shape, source };
}

/** A member with one after it, as the safetensors library spells a tensor: name, type and shape, begin, end. */
const USUAL_MEMBER =
  /(?<=[{,])"([ !#-[\]-~]*)":\{("dtype":"\w+","shape":\[[\d,]{0,99}\]),"data_offsets":\[(0|[1-9]\d*),([1-9]\d*)\]\},(?=")/y;

/**
 * Checks the nesting, and counts the keys, before `JSON.parse` builds anything or lets a repeated key win. The usual
 * members are taken out on the way, which halves the time for a long header: `rest` is the header without them.
 */
function scanHeader(data: Source, text: string): { tensors: StoredTensor[]; rest: string; keys: number } {
  const tensors: StoredTensor[] = [];
  const types = new Map<string, Fields>();
  let rest = "";
  let restEnd = 0;
  let depth = 0;
  let keys = 0;
  for (let index = 0; index < text.length && keys <= LIMITS.tensors.most + 1; index++) {
    const character = text[index];
    USUAL_MEMBER.lastIndex = index;
    const usual = character === '"' && depth === 1 && USUAL_MEMBER.exec(text);
    if (usual && usual[1] !== METADATA_KEY) {
      const [member, name, spelling, begin, end] = usual;
      const type = types.get(spelling) ?? parseJson(data, `{${spelling}}`);
      types.set(spelling, type);
      tensors.push(tensorOf(data, name, type, [Number(begin), Number(end)]));
      keys++;
      rest += text.slice(restEnd, index);
      restEnd = index + member.length;
      index = restEnd - 1;
    } else if (character === '"') {
      for (index++; index < text.length && text[index] !== '"'; index++) if (text[index] === "\\") index++;
    } else if (character === "{" || character === "[") checkLimit(data.label, LIMITS.nesting, ++depth);
    else if (character === "}" || character === "]") depth--;
    else if (character === ":" && depth === 1) keys++;
  }
  if (keys > LIMITS.tensors.most + 1) throw overLimit(data.label, LIMITS.tensors);
  return { tensors, rest: rest + text.slice(restEnd), keys };
}

/** The format has no room for a gap or an overlap, so either means damage. */
function checkLayout(tensors: StoredTensor[], data: Source): void {
  let position = 0;
  for (const { name, source } of tensors) {
    const begin = source.offset - data.offset;
    const end = begin + source.size;
    if (begin !== position) {
      const fault = begin < position ? "overlaps the tensor before it" : "leaves a gap before it";
      const starts = `it starts at byte ${grouped(begin)}, not ${grouped(position)}`;
      throw damagedHeader(data, `${quoted(name)} ${fault}: ${starts}`);
    }
    if (end > data.size) {
      const ends = `${quoted(name)} ends at byte ${grouped(end)} of the data`;
      throw cutShort(data.label, `: ${ends}, and ${grouped(data.size)} follow the header`);
    }
    position = end;
  }
  if (position < data.size)
    throw damagedHeader(data, `${counted(data.size - position, "byte")} at the end belong to no tensor`);
}

/** The tensors are in the order of their bytes. */
export function contentsOf(source: Source): { tensors: StoredTensor[]; metadata: Fields } {
  const length = Number(readUpTo(source, 0, LENGTH_BYTES).readBigUInt64LE());
  checkLimit(source.label, LIMITS.safetensorsHeader, length);
  checkReaches(source, LENGTH_BYTES + length, "its header");
  const data = slice(source, LENGTH_BYTES + length);
  const { tensors, rest, keys } = scanHeader(data, readUpTo(source, LENGTH_BYTES, length).toString("utf8"));
  const header = parseJson(data, rest);
  const names = new Set(tensors.map(({ name }) => name));
  for (const name of Object.keys(header)) {
    names.add(name);
    const fields = isRecord(header[name]) ? header[name] : {};
    if (name !== METADATA_KEY) tensors.push(tensorOf(data, name, fields, fields.data_offsets));
  }
  if (names.size < keys) throw damagedHeader(data, "it names a tensor twice");
  tensors.sort((left, right) => left.source.offset - right.source.offset || left.source.size - right.source.size);
  checkLayout(tensors, data);
  const metadata = header[METADATA_KEY];
  return { tensors, metadata: isRecord(metadata) ? metadata : {} };
}

export function plainEntry({ name, typeName, dtype, shape, source }: StoredTensor): Entry {
  if (dtype) return { name, unordered: true, values: { dtype, shape, source } };
  return { name, skip: unread(`${/^F[46]/.test(typeName) ? "packed" : "unknown dtype"} ${typeName}`, source.size) };
}

export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const { tensors, metadata } = contentsOf(source);
  for (const [key, value] of Object.entries(metadata))
    context.note?.(`${METADATA_KEY}.${key}`, typeof value === "string" ? value : JSON.stringify(value));
  const joined = await context.join({ tensors, open: plainEntry, metadata }, context);
  for (const tensor of tensors) for (const entry of joined.get(tensor) ?? [plainEntry(tensor)]) yield entry;
}
