/** The members of a zip that its reader does not take. */

import { posix } from "node:path";
import type { Source } from "../bytes/source.js";
import { peekMember, type ZipMember } from "../bytes/zip.js";
import { isText } from "./other-data.js";
import { type Skip, skip, unread } from "./skips.js";

/** PyTorch's other archives keep their storages under a number, or under no extension. */
const TENSOR_EXTENSION =
  /^(\.(\d+|storage|raw|bin|dat|pt2?|pth|ckpt|pkl|pickle|np[yz]|safetensors|onnx|gguf|h5|hdf5|keras|msgpack|tflite|pb|data-.*))?$/i;

export function skipOfZipMember(archive: Source, member: ZipMember, reason: string): Skip {
  const { name, size: bytes } = member;
  // What macOS adds to a zip is named after the real members.
  const mayBeTensors = TENSOR_EXTENSION.test(posix.extname(name)) && !/(^|\/)\.(_|DS_Store$)/.test(name);
  const isUnread = mayBeTensors && bytes > 0 && !isText(peekMember(archive, member));
  return isUnread ? unread("tensor file inside a zip", bytes) : skip("other-file", reason);
}
