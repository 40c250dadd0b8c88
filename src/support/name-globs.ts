/** Globs on tensor names, where `*` crosses dots and slashes. */

export type Matcher = (name: string) => boolean;

/** Picomatch's guard against `.` and `..` in a path, which a name with stand-ins never trips. */
const DOTS_GUARD = String.raw`(?!(?:^|\/)\.{1,2}(?:\/|$))`;
const STAR_PATTERN = ".*?";
const STAR = "\ue003";
/** In a regular expression: an escape, a class, a star, the opening or close of a group, or one character. */
const TOKEN = /\\.|\[(?:\\.|[^\]\\])*\]|\.\*\?|\((?:\?<?[:=!])?|\)[*+?]?|./gs;

/** Picomatch gives these a meaning in paths that they do not have in names, so it sees stand-ins. */
function withoutPathSyntax(text: string): string {
  return text.replaceAll("/", "\ue000").replaceAll("\n", "\ue001").replace(/^\./, "\ue002");
}

/** Takes tokens up to a group's close, and multiplies out the choices until each star stands outside any. */
function takeChoices(tokens: string[]): string[] {
  const choices: string[][] = [[""]];
  while (tokens.length > 0 && !tokens[0].startsWith(")")) {
    const token = tokens.shift() ?? "";
    if (token === "|") {
      choices.push([""]);
      continue;
    }
    const endings = token.startsWith("(") ? takeGroup(token, tokens) : [token === STAR_PATTERN ? STAR : token];
    const starts = choices.pop() ?? [];
    choices.push(starts.flatMap((start) => endings.map((ending) => start + ending)));
  }
  return choices.flat();
}

function takeGroup(opening: string, tokens: string[]): string[] {
  const choices = takeChoices(tokens);
  const close = tokens.shift();
  const isPlain = ["(", "(?:"].includes(opening) && close === ")";
  if (isPlain && choices.some((choice) => choice.includes(STAR))) return choices;
  return [`${opening}${choices.join("|").replaceAll(STAR, STAR_PATTERN)}${close}`];
}

/**
 * With several stars, a regular expression tries every way to share a name out among them. It is enough to let each
 * part between stars end as early as it can, which is where a lookbehind finds it.
 */
function withoutBacktracking({ source }: RegExp): Matcher {
  const plain = source.replaceAll(DOTS_GUARD, "").replaceAll("(?:(?:.)*?)", STAR_PATTERN);
  const choices = takeChoices(plain.match(TOKEN) ?? []).map((choice) =>
    choice.split(STAR).map((part) => new RegExp(`(?<=${part})`, "s")),
  );
  const follows = (parts: RegExp[], name: string): boolean => {
    let rest = name;
    for (const part of parts) {
      const end = rest.search(part);
      if (end < 0) return false;
      rest = rest.slice(end);
    }
    return true;
  };
  return (name) => choices.some((parts) => follows(parts, name));
}

/** A name also matches itself, whatever characters it holds: `layers[0].w` needs no escaping. */
export async function globMatcher(glob: string): Promise<Matcher> {
  if (!/[*?[{]/.test(glob)) return (name) => name === glob;
  const { default: picomatch } = await import("picomatch");
  const options = { bash: true, dot: true, nonegate: true };
  const matches = withoutBacktracking(picomatch.makeRe(withoutPathSyntax(glob).replace(/\*+/g, "*"), options));
  return (name) => name === glob || matches(withoutPathSyntax(name));
}
