/** `--include` and `--exclude`. */
import { globMatcher } from "../names.js";
import type { Warning } from "../read/inputs.js";
import { quoted } from "../text.js";
import { type InputOptions, listOf } from "./options.js";

export interface Filter {
  selects(name: string): boolean;
  /** A warning for each glob that has matched nothing so far. */
  unmatched(): Warning[];
}

export async function filterOf(options: InputOptions): Promise<Filter> {
  const globsOf = (
    flag: "include" | "exclude",
  ): Promise<{ flag: string; glob: string; matches(name: string): boolean }[]> =>
    Promise.all(listOf(options[flag]).map(async (glob) => ({ flag, glob, matches: await globMatcher(glob) })));
  const [included, excluded] = [await globsOf("include"), await globsOf("exclude")];
  const unused = new Set([...included, ...excluded]);
  return {
    selects(name) {
      for (const pattern of unused) if (pattern.matches(name)) unused.delete(pattern);
      return (
        (included.length === 0 || included.some(({ matches }) => matches(name))) &&
        !excluded.some(({ matches }) => matches(name))
      );
    },
    unmatched: () =>
      [...unused].map(({ flag, glob }) => ({
        file: null,
        code: "filter-unmatched",
        message: `--${flag} ${quoted(glob)} matches no tensor.`,
      })),
  };
}
