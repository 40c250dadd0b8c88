/** Opens an input as a source, whatever it is: a file, a pipe, or either gzipped. */

import { openPlain, type Stdin } from "../bytes/files.js";
import { type Progress, release, retain, type Source } from "../bytes/source.js";
import { isGzip } from "../read/identify.js";
import { headOf } from "../read/magic.js";

/** The caller releases the source. */
export async function openInput(path: string, stdin: Stdin | undefined, context: Progress): Promise<Source> {
  const source = await openPlain(path, stdin);
  try {
    if (isGzip(headOf(source))) return await (await import("../bytes/gzip.js")).gunzip(source, context);
    retain(source);
    return source;
  } finally {
    release(source);
  }
}
