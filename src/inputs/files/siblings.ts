/** The files that a container names, such as a model's external data. */

import { existsSync } from "node:fs";
import { basename, dirname, join, posix, win32 } from "node:path";
import { openRegular, protectInput, STDIN } from "../../bytes/files.js";
import type { Source } from "../../bytes/source.js";
import type { Held } from "../../read/held.js";
import type { Siblings } from "../../read/reader.js";
import { InputError } from "../../support/errors.js";
import { printable, quoted } from "../../support/text.js";

/**
 * Only the spelling is held to the folder. Links in it are the user's own, and are followed: every file in the Hub's
 * cache is one.
 */
export function siblingPath(path: string, relativePath: string): string {
  const normal = posix.normalize(relativePath.replaceAll("\\", "/"));
  if (win32.parse(relativePath).root !== "" || /^\.\.(\/|$)|\0/.test(normal)) {
    throw new InputError(
      `${printable(path)} names ${quoted(relativePath)}, which is outside its own folder.\nA file may refer only to files beside it or below it.`,
    );
  }
  return join(dirname(path), normal);
}

export function openSibling(path: string, relativePath: string, outputs?: readonly string[]): Source | undefined {
  const sibling = siblingPath(path, relativePath);
  if (path === STDIN || !existsSync(sibling)) return undefined;
  protectInput(sibling, outputs);
  return openRegular(sibling);
}

/** Each sibling is opened once, and is kept in `held`. */
export function siblingsOf(path: string, held: Held, outputs?: readonly string[]): Siblings {
  const opened = new Map<string, Source>();
  return {
    fileName: basename(path),
    openSibling(relativePath) {
      const known = opened.get(relativePath);
      if (known) return known;
      const source = openSibling(path, relativePath, outputs);
      if (source) opened.set(relativePath, held.adopt(source));
      return source;
    },
  };
}
