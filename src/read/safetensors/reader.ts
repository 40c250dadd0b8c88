/** The members of a safetensors file. */

import type { Source } from "../../bytes/source.js";
import { isScaleName, isSparseName, leafOf, looksLikeCodes } from "../quantised-names.js";
import type { Member, ReadContext, Reader } from "../reader.js";
import { contentsOf, denseOf, METADATA_KEY, plainMember, type StoredTensor, startsAsSafetensors } from "./header.js";

/** Only such a file needs its config and the other shards' headers. */
function mayBeQuantised(tensor: StoredTensor): boolean {
  const leaf = leafOf(tensor.name);
  const values = denseOf(tensor);
  return isScaleName(leaf) || isSparseName(leaf) || (values !== undefined && looksLikeCodes(tensor.name, values));
}

async function* read(source: Source, context: ReadContext): AsyncGenerator<Member> {
  const contents = contentsOf(source);
  const { tensors, metadata } = contents;
  for (const [key, value] of Object.entries(metadata)) {
    context.note?.(`${METADATA_KEY}.${key}`, typeof value === "string" ? value : JSON.stringify(value));
  }
  if (!context.asStored && tensors.some(mayBeQuantised))
    yield* (await import("./quantised.js")).safetensorsMembers(contents, context);
  else for (const tensor of tensors) yield plainMember(tensor);
}

export const safetensorsReader: Reader = {
  takes: "file",
  kind: "a safetensors file",
  extensions: [".safetensors"],
  recognises: startsAsSafetensors,
  read,
};
