/** Bytes that no reader takes: whether they may stand for floating values, or are something else. */

import { chunksOf, type Source } from "../bytes/source.js";
import { decodeText } from "../bytes/text.js";
import { counted } from "../support/text.js";
import { HEAD_BYTES } from "./magic.js";
import { dotted, type Entry, type ReadContext } from "./reader.js";
import { skip, unread } from "./skips.js";

/** No writer aligns to more. */
const MOST_PADDING_BYTES = 2 ** 20;

/** Whether the start of some data is text. The end of `head` may have cut a character. */
export function isText(head: Buffer): boolean {
  const text = decodeText(head);
  return !/[^\P{Cc}\s]|\ufffd/u.test(head.length < HEAD_BYTES ? text : text.slice(0, -1));
}

export function isPadding(source: Source): boolean {
  if (source.size > MOST_PADDING_BYTES) return false;
  return [...chunksOf(source)].every((chunk) => /^[\0\t\n\r ]*$/.test(chunk.toString("latin1")));
}

/** Accounts for `rest`, which follows what is called `name` in a report and `after` in a message. */
export function trailingBytes(rest: Source, name: string, after: string, context: ReadContext): Entry[] {
  if (rest.size === 0) return [];
  const bytes = counted(rest.size, "byte");
  context.warn("trailing-bytes", `the file goes on for ${bytes} after ${after}. That part was not read.`);
  const why = isPadding(rest) ? skip("not-floating", "padding") : unread("trailing bytes", rest.size);
  return [{ name: dotted(name, "trailing-bytes"), skip: why }];
}
