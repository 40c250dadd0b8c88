import fc from "fast-check";
import picomatch from "picomatch";
import { expect, test } from "vitest";
import { globMatcher } from "../../src/support/name-globs.js";

const joined = (pieces, maxLength) =>
  fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength }).map((list) => list.join(""));
const PIECES = [
  "*",
  "*",
  "*",
  "a",
  "b",
  ".",
  "?",
  "[ab]",
  "[^a]",
  "{a,ba}",
  "{*a,b*,}",
  "{1..3}",
  "(a|b*b)",
  "+(a)",
  "!(b)",
  "|",
  "\\*",
];

test("a glob matches the names that picomatch's own expression does", async () => {
  const globs = joined(PIECES, 6).filter((glob) => /[*?[{]/.test(glob) && !glob.startsWith("."));
  const names = fc.array(
    joined("aaabbb.2*", 6).filter((name) => !name.startsWith(".")),
    { minLength: 30, maxLength: 30 },
  );
  const agree = async (glob, list) => {
    const pattern = picomatch.makeRe(glob.replace(/\*+/g, "*"), { bash: true, dot: true, nonegate: true });
    expect(list.filter(await globMatcher(glob))).toEqual(list.filter((name) => name === glob || pattern.test(name)));
  };
  await fc.assert(fc.asyncProperty(globs, names, agree), { numRuns: 1500 });
});

// Backtracking would not end in a lifetime.
test.each(["*a*a*a*a*a*bias", "{*a*a*a*a*bias,x}", "a*a*a*a*.(bias|x*y)"])(
  "%s is decided on a name of 1 MB",
  async (glob) => {
    const matches = await globMatcher(glob);
    const long = "a".repeat(2 ** 20);
    expect([long, `${long}.bias`].map(matches)).toEqual([false, true]);
  },
);
