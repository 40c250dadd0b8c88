/** Tells what a file is: by its content, and then by its extension. */

import { extname } from "node:path";
import { startsWith } from "../bytes/source.js";
import { InputError } from "../support/errors.js";
import { printable } from "../support/text.js";
import { SHARD_EXTENSION, strayShardReader } from "./distributed/reader.js";
import { type Foreign, foreignKind } from "./foreign.js";
import { jsonReader } from "./json/reader.js";
import { RAW_EXTENSIONS, rawMembers } from "./raw.js";
import type { RawLayout, Reader } from "./reader.js";
import { FILE_READERS } from "./readers.js";
import { safetensorsReader } from "./safetensors/reader.js";

export const HEAD_BYTES = 512;

export type Identity =
  | { kind: "readable"; reader: Pick<Reader, "read" | "parts"> }
  | { kind: "foreign"; foreign: Foreign }
  /** `expected` is what the extension promised. */
  | { kind: "unknown"; expected?: Reader };

export function extensionOf(path: string): string {
  return extname(path.replace(/\.gz$/i, "")).toLowerCase();
}

export function isGzip(head: Buffer): boolean {
  return startsWith(head, "\x1f\x8b\x08") && head[3] < 0x20 && !FILE_READERS.some((reader) => reader.recognises(head));
}

export function readerFor(extension: string): Reader | undefined {
  return FILE_READERS.find(({ extensions }) => extensions.includes(extension));
}

export function identify(head: Buffer, extension: string, { dtype, shape, offset }: RawLayout): Identity {
  if (extension === SHARD_EXTENSION) return { kind: "readable", reader: strayShardReader };
  const expected = readerFor(extension);
  const reader = FILE_READERS.find((candidate) => candidate.recognises(head));
  const foreign = reader && reader !== jsonReader ? undefined : foreignKind(head, extension);
  const declaredRaw = shape !== undefined || offset !== undefined;
  const surelyNotRaw =
    expected !== undefined || foreign !== undefined || (reader !== undefined && !reader.guessed?.(head));
  if (dtype && (!surelyNotRaw || (declaredRaw && RAW_EXTENSIONS.includes(extension)))) {
    return { kind: "readable", reader: { read: (source, context) => rawMembers(source, dtype, context) } };
  }
  if (foreign) return { kind: "foreign", foreign };
  // A raw dump that starts like JSON by chance should get the advice for raw dumps, not a syntax error.
  if (reader && !(reader === jsonReader && !expected && reader.guessed?.(head) && RAW_EXTENSIONS.includes(extension))) {
    return { kind: "readable", reader };
  }
  // Such a file is what its name says, and its reader can tell what is wrong with it.
  const isDamaged =
    expected === jsonReader ||
    (expected === safetensorsReader && head.toString("latin1", 8, 10) === '{"') ||
    expected?.resembles?.(head);
  return expected && isDamaged ? { kind: "readable", reader: expected } : { kind: "unknown", expected };
}

export function unreadable(label: string, head: Buffer, identity: Exclude<Identity, { kind: "readable" }>): InputError {
  if (identity.kind === "foreign") {
    const { kind, wayOut, broken } = identity.foreign;
    return new InputError(`${label} is ${kind}${broken ? "" : ", which cannot be scanned"}.\n${wayOut}`);
  }
  const first = head.subarray(0, 16);
  const text = first.toString("latin1");
  const start = /^[\s -~]+$/.test(text)
    ? `"${printable(text)}"`
    : `the bytes ${first.subarray(0, 8).toString("hex").replace(/..\B/g, "$& ")}`;
  const { expected } = identity;
  if (expected && head.length < 12)
    return new InputError(`${label} is cut short, or is not ${expected.kind}: it holds only ${start}.`);
  if (expected)
    return new InputError(
      `${label} is not ${expected.kind}: it starts with ${start}.\nIf it is a raw dump, name it .raw and pass --dtype.`,
    );
  return new InputError(
    `${label} is not a tensor file: it starts with ${start}.\n` +
      "NPY, NPZ, safetensors, PyTorch, Flax, ONNX, GGUF, HDF5 and JSON files are read.\nFor a raw dump, pass --dtype, such as --dtype float32.",
  );
}
