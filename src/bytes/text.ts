/** Text in a source, also as Windows saves it: in UTF-8 or UTF-16, with a byte-order mark. */

import { chunksOf, type Progress, readUpTo, retain, type Source, slice, startsWith } from "./source.js";
import { spool } from "./spool.js";

const UTF8_MARK = "\xef\xbb\xbf";

/** What a zero byte in text most likely means. */
export const ENCODING_HINT = "Is it UTF-16 without a byte-order mark, or UTF-32? Save it as UTF-8.";

function encodingOf(head: Buffer): "utf-8" | "utf-16le" | "utf-16be" {
  if (startsWith(head, "\xff\xfe")) return "utf-16le";
  return startsWith(head, "\xfe\xff") ? "utf-16be" : "utf-8";
}

export function decodeText(bytes: Buffer): string {
  return new TextDecoder(encodingOf(bytes)).decode(bytes);
}

/** The text in UTF-8, without a mark. The caller releases the source. */
export async function asUtf8(source: Source, context: Progress): Promise<Source> {
  const head = readUpTo(source, 0, 4);
  const encoding = encodingOf(head);
  if (encoding === "utf-8") return retain(slice(source, startsWith(head, UTF8_MARK) ? UTF8_MARK.length : 0));
  const decoder = new TextDecoder(encoding);
  function* transcoded(): Generator<Buffer> {
    for (const chunk of chunksOf(source, context)) yield Buffer.from(decoder.decode(chunk, { stream: true }));
    yield Buffer.from(decoder.decode());
  }
  return spool(source.label, transcoded());
}
