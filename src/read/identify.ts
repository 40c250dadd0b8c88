/** Tells what a file is: by its content, and then by its extension. */

import { extname } from "node:path";
import { startsWith } from "../bytes/source.js";
import { InputError } from "../support/errors.js";
import { printable } from "../support/text.js";
import { isSafetensors } from "./magic.js";
import { RAW_EXTENSIONS, rawEntries } from "./raw.js";
import type { RawLayout } from "./reader.js";
import { type Foreign, type Readable, SIGNATURES } from "./signatures.js";

export function isReadable<Kind extends Readable | Foreign>(kind: Kind | undefined): kind is Kind & Readable {
  return kind !== undefined && "load" in kind;
}

export function extensionOf(path: string): string {
  return extname(path.replace(/\.gz$/i, "")).toLowerCase();
}

/** A safetensors file starts with a length, which may be any bytes. */
export function isGzip(head: Buffer): boolean {
  return startsWith(head, "\x1f\x8b\x08") && head[3] < 0x20 && !isSafetensors(head);
}

/** The kind that an extension promises. */
export function promisedBy(extension: string): Readable | undefined {
  return SIGNATURES.filter(isReadable).find(({ extensions }) => extensions?.includes(extension));
}

/** Undefined for a file of no kind that we know. */
export function identify(head: Buffer, extension: string, layout: RawLayout = {}): Readable | Foreign | undefined {
  const { dtype, shape, offset } = layout;
  const found = SIGNATURES.find(({ sign }) => sign(head, extension));
  const promised = promisedBy(extension);
  const isGuess = isReadable(found) && found.guessed?.(head, extension);
  const isNamedRaw = RAW_EXTENSIONS.includes(extension);
  const isDeclaredRaw = isNamedRaw && (shape !== undefined || offset !== undefined);
  const mayBeRaw = !promised && (!found || isGuess);
  if (dtype && (mayBeRaw || isDeclaredRaw))
    return {
      id: "raw",
      kind: "a raw dump",
      load: () => ({ read: (source, context) => rawEntries(source, dtype, context) }),
    };
  // A raw dump that starts like JSON by chance should get the advice for raw dumps, not a syntax error.
  if (isGuess && isNamedRaw && found.isText) return undefined;
  return found ?? (promised?.resembles?.(head, extension) ? promised : undefined);
}

function startText(head: Buffer): string {
  const text = head.toString("latin1", 0, 16);
  if (/^[\s -~]+$/.test(text)) return `"${printable(text)}"`;
  return `the bytes ${head.toString("hex", 0, 8).replace(/..\B/g, "$& ")}`;
}

export function unreadable(label: string, head: Buffer, extension: string, foreign?: Foreign): InputError {
  if (foreign) {
    const { kind, hint, broken } = foreign;
    return new InputError(`${label} is ${kind}${broken ? "" : ", which cannot be scanned"}.\n${hint}`);
  }
  const start = startText(head);
  const expected = promisedBy(extension);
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
