/** Opens an input as a source, whatever it is: a file, a pipe, or either gzipped. */

import { openPlain, type Stdin } from "../bytes/files.js";
import { gunzip } from "../bytes/gzip.js";
import { type Progress, readUpTo, release, type Source } from "../bytes/source.js";
import { HEAD_BYTES, isGzip } from "../read/identify.js";

/** The caller releases the source. */
export async function openInput(path: string, stdin: Stdin | undefined, context: Progress): Promise<Source> {
  const source = await openPlain(path, stdin);
  let kept = false;
  try {
    if (isGzip(readUpTo(source, 0, HEAD_BYTES))) return await gunzip(source, context);
    kept = true;
    return source;
  } finally {
    if (!kept) release(source);
  }
}
