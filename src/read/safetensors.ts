/** safetensors: a JSON header that places each tensor in the bytes that follow it. */

import { checkReaches, cutShort, readUpTo, type Source, slice } from "../bytes/source.js";
import type { Listed } from "../model/quantised.js";
import { isRecord } from "../support/collections.js";
import { InputError, messageOf } from "../support/errors.js";
import { checkLimit, LIMITS } from "../support/limits.js";
import { counted, grouped, printable, quoted } from "../support/text.js";
import { sizeFault } from "../tensor/dense.js";
import { findDtype } from "../tensor/dtypes.js";
import { isSize } from "../tensor/shape.js";
import type { Entry, ReadContext } from "./reader.js";
import { unread } from "./skips.js";

export const METADATA_KEY = "__metadata__";
const LENGTH_BYTES = 8;

export interface StoredTensor extends Listed {
  /** The header's own name for the type. */
  typeName: string;
  source: Source;
}

function damaged({ label }: Source, why: string): InputError {
  return new InputError(`${label} has a damaged safetensors header: ${why}.`);
}

/** Checks the nesting, and counts the keys, before `JSON.parse` builds anything or lets a repeated key win. */
function countKeys(source: Source, header: Buffer): number {
  let depth = 0;
  let keys = 0;
  for (let index = 0; index < header.length; index++) {
    const byte = header[index];
    if (byte === 0x22) {
      for (index++; index < header.length && header[index] !== 0x22; index++) if (header[index] === 0x5c) index++;
    } else if (byte === 0x7b || byte === 0x5b) checkLimit(source.label, LIMITS.nesting, ++depth);
    else if (byte === 0x7d || byte === 0x5d) depth--;
    else if (byte === 0x3a && depth === 1) keys++;
  }
  return keys;
}

function readHeader(source: Source): { header: Record<string, unknown>; names: string[]; data: Source } {
  const length = Number(readUpTo(source, 0, LENGTH_BYTES).readBigUInt64LE());
  checkLimit(source.label, LIMITS.safetensorsHeader, length);
  checkReaches(source, LENGTH_BYTES + length, "its header");
  const bytes = readUpTo(source, LENGTH_BYTES, length);
  const keys = countKeys(source, bytes);
  if (keys - 1 > LIMITS.tensors.most) checkLimit(source.label, LIMITS.tensors, keys);
  let header: unknown;
  try {
    header = JSON.parse(bytes.toString("utf8"));
  } catch (error) {
    throw damaged(source, `it is not JSON (${printable(messageOf(error))})`);
  }
  if (!isRecord(header)) throw damaged(source, "it is not a JSON object");
  const names = Object.keys(header);
  if (names.length < keys) throw damaged(source, "it names a tensor twice");
  return { header, names, data: slice(source, LENGTH_BYTES + length) };
}

function parseEntry(data: Source, name: string, fields: unknown): StoredTensor {
  const { dtype, shape, data_offsets: offsets } = isRecord(fields) ? fields : ({} as Record<string, unknown>);
  if (typeof dtype !== "string") throw damaged(data, `${quoted(name)} has no dtype`);
  if (!Array.isArray(shape) || !shape.every(isSize))
    throw damaged(data, `the shape of ${quoted(name)} is not a list of sizes`);
  checkLimit(data.label, LIMITS.axes, shape.length);
  if (!Array.isArray(offsets) || offsets.length !== 2 || !offsets.every(isSize) || offsets[0] > offsets[1]) {
    throw damaged(data, `the data_offsets of ${quoted(name)} are not a begin and an end`);
  }
  const [begin, end] = offsets;
  // Our Python side hands tensors over in this format, under the names that NumPy and PyTorch give their types.
  const known = findDtype("safetensors", dtype) ?? findDtype("name", dtype);
  const source = slice(data, begin, end - begin);
  const fault = known && sizeFault(name, { dtype: known, shape, source });
  if (fault) throw damaged(data, fault);
  return { name, typeName: dtype, dtype: known, shape, source };
}

/** The format has no room for a gap or an overlap, so either means damage. */
function checkLayout(tensors: StoredTensor[], data: Source): void {
  let position = 0;
  for (const { name, source } of tensors) {
    const begin = source.offset - data.offset;
    const end = begin + source.size;
    if (begin !== position) {
      const fault = begin < position ? "overlaps the tensor before it" : "leaves a gap before it";
      throw damaged(data, `${quoted(name)} ${fault}: it starts at byte ${grouped(begin)}, not ${grouped(position)}`);
    }
    if (end > data.size) {
      const ends = `${quoted(name)} ends at byte ${grouped(end)} of the data`;
      throw cutShort(data.label, `: ${ends}, and ${grouped(data.size)} follow the header`);
    }
    position = end;
  }
  if (position < data.size)
    throw damaged(data, `${counted(data.size - position, "byte")} at the end belong to no tensor`);
}

interface Contents {
  /** In the order of their bytes. */
  tensors: StoredTensor[];
  metadata: Record<string, unknown>;
}

export function contentsOf(source: Source): Contents {
  const { header, names, data } = readHeader(source);
  const tensors = names
    .filter((name) => name !== METADATA_KEY)
    .map((name) => parseEntry(data, name, header[name]))
    .sort((left, right) => left.source.offset - right.source.offset || left.source.size - right.source.size);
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
