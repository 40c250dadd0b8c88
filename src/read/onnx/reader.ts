/** ONNX models. Their code loads only when a file needs it. */

import type { Reader } from "../reader.js";

/**
 * There is no magic. A model starts with its IR version; then perhaps its producer's name and version, its domain,
 * its own version and its description; and then its graph, with the graph's length and first field.
 */
const START =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the tags of a binary format
  /^\x08[\x01-\x1f](\x12[\0-\x7f][ -~]*)?(\x1a[\0-\x7f][ -~]*)?(\x22[\0-\x7f][ -~]*)?(\x28[\0-\x7f])?(\x32\0)?\x3a[\x80-\xff]{0,5}[\x01-\x7f][\x0a\x12\x2a]/;

export const onnxReader: Reader = {
  takes: "file",
  kind: "an ONNX model",
  extensions: [".onnx"],
  recognises: (head) => head[0] === 0x08 && START.test(head.toString("latin1", 0, 160)),
  resembles: (head) => head[0] === 0x08,
  guessed: (head) => head[2] !== 0x12,
  async parts(source) {
    const others = (await import("./members.js")).externalFiles(source);
    return others.length > 0 ? { others } : undefined;
  },
  async *read(source, context) {
    yield* (await import("./members.js")).onnxMembers(source, context);
  },
};
