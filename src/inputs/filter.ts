/** `--include` and `--exclude`. */

import type { Warning } from "../support/errors.js";
import { globMatcher, type Matcher } from "../support/name-globs.js";
import { quoted } from "../support/text.js";

export interface Filter {
  selects(name: string): boolean;
  /** Whether an `--include` picks this tensor by its own name, and not only as part of a module. */
  names(name: string): boolean;
  /** A warning for each glob that has matched nothing so far. */
  unmatched(): Warning[];
}

type Flag = "include" | "exclude";

export async function filterOf(options: Partial<Record<Flag, string | readonly string[]>>): Promise<Filter> {
  const unused = new Map<Matcher, string>();
  const matchers: Record<Flag, Matcher[]> = { include: [], exclude: [] };
  for (const flag of ["include", "exclude"] as const) {
    for (const glob of [options[flag] ?? []].flat()) {
      const matches = await globMatcher(glob);
      matchers[flag].push(matches);
      unused.set(matches, `--${flag} ${quoted(glob)} matches no tensor.`);
    }
  }
  const { include, exclude } = matchers;
  return {
    selects(name) {
      for (const matches of unused.keys()) if (matches(name)) unused.delete(matches);
      const isIncluded = include.length === 0 || include.some((matches) => matches(name));
      return isIncluded && !exclude.some((matches) => matches(name));
    },
    names(name) {
      const sibling = name.replace(/[^./]*$/, "-");
      return include.some((matches) => matches(name) && !matches(sibling));
    },
    unmatched: () => [...unused.values()].map((message) => ({ file: null, code: "filter-unmatched", message })),
  };
}
