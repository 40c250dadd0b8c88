/** GGUF, llama.cpp's container. Its code loads only when a file needs it. */

import { startsWith } from "../../bytes/source.js";
import type { Reader } from "../reader.js";

/** The names of all the parts of a split model, from that of one. llama.cpp finds them in the same way. */
function partNames(fileName: string): string[] | undefined {
  const [, stem, number, count, extension] = /^(.*)-(\d{5})-of-(\d{5})(\.gguf)$/is.exec(fileName) ?? [];
  if (!(Number(number) >= 1 && Number(number) <= Number(count))) return undefined;
  const nameOf = (index: number): string => `${stem}-${String(index + 1).padStart(5, "0")}-of-${count}${extension}`;
  return Array.from({ length: Number(count) }, (_, index) => nameOf(index));
}

export const ggufReader: Reader = {
  takes: "file",
  kind: "a GGUF file",
  extensions: [".gguf"],
  recognises: (head) => startsWith(head, "GGUF"),
  parts(_, fileName) {
    const names = partNames(fileName);
    return names && { lead: names[0], others: names.slice(1) };
  },
  async *read(source, context) {
    const { splitMembers, wholeMembers } = await import("./members.js");
    const names = partNames(context.fileName);
    yield* names ? splitMembers(source, names, context) : wholeMembers(source, context);
  },
};
