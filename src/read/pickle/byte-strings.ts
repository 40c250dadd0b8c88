/** The ways in which a pickle spells a run of bytes. */

import { StringDecoder } from "node:string_decoder";
import { chunksOf, memorySource, retain, type Source } from "../../bytes/source.js";
import { spool } from "../../bytes/spool.js";
import { Bytes, lastPart, type Pickled, PyObject } from "./objects.js";

/** Protocol 2 has no bytes, so Python 3 writes a text with one character for each byte. */
function encodedText(value: Pickled | undefined): Pickled | undefined {
  return value instanceof PyObject && value.type === "_codecs.encode" ? value.args[0] : undefined;
}

function withoutBytearray(value: Pickled | undefined): Pickled | undefined {
  return value instanceof PyObject && lastPart(value.type) === "bytearray" ? value.args[0] : value;
}

function* latin1Chunks(text: Source): Generator<Buffer> {
  const decoder = new StringDecoder("utf8");
  for (const chunk of chunksOf(text)) yield Buffer.from(decoder.write(chunk), "latin1");
}

/** The bytes, if they need no temporary copy. */
export function plainBytes(value: Pickled | undefined, label: string): Source | undefined {
  if (value instanceof Bytes) return value.source;
  if (value instanceof PyObject && lastPart(value.type) === "bytes") return memorySource(label, new Uint8Array());
  const text = encodedText(value);
  return typeof text === "string" ? memorySource(label, Buffer.from(text, "latin1")) : undefined;
}

/** The caller releases the source. */
export async function openBytes(value: Pickled | undefined, label: string): Promise<Source | undefined> {
  const bytes = withoutBytearray(value);
  const text = encodedText(bytes);
  if (text instanceof Bytes) return spool(label, latin1Chunks(text.source));
  const source = plainBytes(bytes, label);
  if (source) retain(source);
  return source;
}
