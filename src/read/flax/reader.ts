/** Flax's MessagePack checkpoints. Their code loads only when a file needs it. */

import type { Reader } from "../reader.js";

/** There is no magic. A checkpoint is a map with a name for its first key, or one array. */
const START = /^([\x81-\x8f]|\xde..)([\xa1-\xbf]|\xd9.)[ -~]|^[\xc7-\xc9\xd8]/s;
/** An array is an extension that holds its shape, and then its type's name. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the tags of a binary format
const ARRAY = /[\x01\x03]\x93[\x90-\x9f].{0,40}?[\xa4-\xb2](b?float|u?int|complex|bool)/s;

export const flaxReader: Reader = {
  takes: "file",
  kind: "a Flax checkpoint",
  extensions: [".msgpack"],
  recognises: (head) => head[0] > 0x80 && [START, ARRAY].every((sign) => sign.test(head.toString("latin1"))),
  resembles: (head) => head[0] >= 0x80,
  async *read(source, context) {
    yield* (await import("./members.js")).flaxMembers(source, context);
  },
};
