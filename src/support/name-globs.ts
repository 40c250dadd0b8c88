/** Globs on tensor names, where `*` crosses dots and slashes. */

export type Matcher = (name: string) => boolean;

/** Picomatch gives these a meaning in paths that they do not have in names, so it sees stand-ins. */
function withoutPathSyntax(text: string): string {
  return text.replaceAll("/", "\ue000").replaceAll("\n", "\ue001").replace(/^\./, "\ue002");
}

/** A name also matches itself, whatever characters it holds: `layers[0].w` needs no escaping. */
export async function globMatcher(glob: string): Promise<Matcher> {
  if (!/[*?[{]/.test(glob)) return (name) => name === glob;
  const { default: picomatch } = await import("picomatch");
  const pattern = picomatch.makeRe(withoutPathSyntax(glob).replace(/\*+/g, "*"), {
    bash: true,
    dot: true,
    nonegate: true,
  });
  return (name) => name === glob || pattern.test(withoutPathSyntax(name));
}
