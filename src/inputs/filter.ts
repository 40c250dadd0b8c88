/** `--include` and `--exclude`. */

import type { Warning } from "../support/errors.js";
import { globMatcher } from "../support/name-globs.js";
import { quoted } from "../support/text.js";

export interface Filter {
  selects(name: string): boolean;
  /** Whether an `--include` picks this tensor by its own name, and not only as part of a module. */
  names(name: string): boolean;
  /** A warning for each glob that has matched nothing so far. */
  unmatched(): Warning[];
}

export async function filterOf(
  options: Partial<Record<"include" | "exclude", string | readonly string[]>>,
): Promise<Filter> {
  const globsOf = (
    flag: "include" | "exclude",
  ): Promise<{ flag: string; glob: string; matches(name: string): boolean }[]> =>
    Promise.all([options[flag] ?? []].flat().map(async (glob) => ({ flag, glob, matches: await globMatcher(glob) })));
  const included = await globsOf("include");
  const excluded = await globsOf("exclude");
  const unused = new Set([...included, ...excluded]);
  return {
    selects(name) {
      for (const pattern of unused) if (pattern.matches(name)) unused.delete(pattern);
      return (
        (included.length === 0 || included.some(({ matches }) => matches(name))) &&
        !excluded.some(({ matches }) => matches(name))
      );
    },
    names(name) {
      const sibling = name.replace(/[^./]*$/, "-");
      return included.some(({ matches }) => matches(name) && !matches(sibling));
    },
    unmatched: () =>
      [...unused].map(({ flag, glob }) => ({
        file: null,
        code: "filter-unmatched",
        message: `--${flag} ${quoted(glob)} matches no tensor.`,
      })),
  };
}
