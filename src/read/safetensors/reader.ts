/** The members of a safetensors file. */

import type { Source } from "../../bytes/source.js";
import type { Member, ReadContext, Reader } from "../reader.js";
import { contentsOf, LENGTH_BYTES, METADATA_KEY, plainMember } from "./header.js";

function* read(source: Source, context: ReadContext): Generator<Member> {
  const { tensors, metadata } = contentsOf(source);
  for (const [key, value] of Object.entries(metadata)) {
    context.note?.(`${METADATA_KEY}.${key}`, typeof value === "string" ? value : JSON.stringify(value));
  }
  for (const tensor of tensors) yield plainMember(tensor);
}

export const safetensorsReader: Reader = {
  takes: "file",
  kind: "a safetensors file",
  extensions: [".safetensors"],
  // There is no magic: a length, far below 2^40, and then a JSON object.
  recognises: (head) =>
    head.length > LENGTH_BYTES && head.readUIntLE(5, 3) === 0 && /^\{\s*["}]/.test(head.toString("latin1", 8, 40)),
  read,
};
