/** Globs on tensor names, where `*` crosses dots and slashes. */

import { InputError } from "./errors.js";
import { quoted } from "./text.js";

export type Matcher = (name: string) => boolean;

/** A regular expression tries every way to share a name out among the stars. */
const MOST_STARS = 6;

/** Picomatch gives these a meaning in paths that they do not have in names, so it sees stand-ins. */
function withoutPathSyntax(text: string): string {
  return text.replaceAll("/", "\ue000").replaceAll("\n", "\ue001").replace(/^\./, "\ue002");
}

/** A name also matches itself, whatever characters it holds: `layers[0].w` needs no escaping. */
export async function globMatcher(glob: string): Promise<Matcher> {
  if (!/[*?[{]/.test(glob)) return (name) => name === glob;
  const pattern = withoutPathSyntax(glob).replace(/\*+/g, "*");
  // Choices in braces are tried one at a time.
  const inARow = pattern.split(",").map((choice) => choice.split("*").length - 1);
  if (Math.max(...inARow) > MOST_STARS)
    throw new InputError(`the pattern ${quoted(glob)} has over ${MOST_STARS} stars.\nUse fewer: * crosses dots too.`);
  const { default: picomatch } = await import("picomatch");
  const expression = picomatch.makeRe(pattern, { bash: true, dot: true, nonegate: true, flags: "s" });
  return (name) => name === glob || expression.test(withoutPathSyntax(name));
}
