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

type Reading = Pick<Reader, "read" | "parts">;

/** `expected` is what the extension promised. */
export type Unreadable = { kind: "foreign"; foreign: Foreign } | { kind: "unknown"; expected?: Reader };
export type Identity = { kind: "readable"; reader: Reading } | Unreadable;

export function extensionOf(path: string): string {
  return extname(path.replace(/\.gz$/i, "")).toLowerCase();
}

export function isGzip(head: Buffer): boolean {
  return startsWith(head, "\x1f\x8b\x08") && head[3] < 0x20 && !FILE_READERS.some((reader) => reader.recognises(head));
}

export function readerFor(extension: string): Reader | undefined {
  return FILE_READERS.find(({ extensions }) => extensions.includes(extension));
}

/** Such a file is what its name says, and its reader can tell what is wrong with it. */
function isDamagedFileOf(reader: Reader, head: Buffer): boolean {
  if (reader === safetensorsReader && head.toString("latin1", 8, 10) === '{"') return true;
  return reader.resembles?.(head) ?? false;
}

export function identify(head: Buffer, extension: string, { dtype, shape, offset }: RawLayout): Identity {
  const readable = (reader: Reading): Identity => ({ kind: "readable", reader });
  if (extension === SHARD_EXTENSION) return readable(strayShardReader);
  const expected = readerFor(extension);
  const recognised = FILE_READERS.find((reader) => reader.recognises(head));
  // JSON's sign is so slight that another kind's outweighs it.
  const foreign = !recognised || recognised === jsonReader ? foreignKind(head, extension) : undefined;
  const isSure = recognised !== undefined && !recognised.guessed?.(head);
  const isNamedRaw = RAW_EXTENSIONS.includes(extension);
  const isDeclaredRaw = isNamedRaw && (shape !== undefined || offset !== undefined);
  const mayBeRaw = !expected && !foreign && !isSure;
  if (dtype && (mayBeRaw || isDeclaredRaw))
    return readable({ read: (source, context) => rawMembers(source, dtype, context) });
  if (foreign) return { kind: "foreign", foreign };
  // A raw dump that starts like JSON by chance should get the advice for raw dumps, not a syntax error.
  const isJsonByChance = recognised === jsonReader && isNamedRaw && !isSure;
  if (recognised && !isJsonByChance) return readable(recognised);
  return expected && isDamagedFileOf(expected, head) ? readable(expected) : { kind: "unknown", expected };
}

function startText(head: Buffer): string {
  const text = head.toString("latin1", 0, 16);
  if (/^[\s -~]+$/.test(text)) return `"${printable(text)}"`;
  return `the bytes ${head.toString("hex", 0, 8).replace(/..\B/g, "$& ")}`;
}

export function unreadable(label: string, head: Buffer, identity: Unreadable): InputError {
  if (identity.kind === "foreign") {
    const { kind, wayOut, broken } = identity.foreign;
    return new InputError(`${label} is ${kind}${broken ? "" : ", which cannot be scanned"}.\n${wayOut}`);
  }
  const start = startText(head);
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
