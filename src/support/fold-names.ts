/** Folds the names of repeated layers into one, such as `layers.{2-11}.mlp.up_proj`. */
import { groupBy, sumOf } from "./collections.js";
import { grouped, listed, printable } from "./text.js";

/** A number that is a whole component of a name, or ends one after an underscore, as in Flax's `layers_3`. */
const INDEX = /(?<=^|[._/])(0|[1-9]\d{0,8})(?=$|[./])/;
/** Layers, experts and a few more. A name with more numbers than this is no layer's. */
const MOST_INDEXES = 6;

export interface Folded<T> {
  label: string;
  /** In the order in which they were given. */
  items: T[];
}

/** ["0", "2-11"] */
export function runsOf(indexes: readonly number[]): string[] {
  const sorted = [...new Set(indexes)].sort((left, right) => left - right);
  const runs: number[][] = [];
  for (const [at, index] of sorted.entries()) {
    if (index === sorted[at - 1] + 1) runs[runs.length - 1][1] = index;
    else runs.push([index]);
  }
  return runs.map((run) => run.join("-"));
}

/** "{0,2-11}" */
function rangesOf(indexes: number[]): string {
  return indexes.every((index) => index === indexes[0]) ? String(indexes[0]) : `{${runsOf(indexes).join(",")}}`;
}

/**
 * Only items with the same `keyOf` fold together. Folding one number at a time keeps a label true: it stands for
 * exactly the names of its items. The groups come in the order of their first items.
 */
export function foldByName<T>(
  items: readonly T[],
  nameOf: (item: T) => string,
  keyOf: (item: T) => string = () => "",
): Folded<T>[] {
  // Splitting at a captured pattern leaves the numbers at the odd places.
  let groups = items.map((item, at) => ({ parts: nameOf(item).split(INDEX), key: keyOf(item), places: [at] }));
  const deepest = groups.reduce((most, { parts }) => Math.max(most, parts.length >> 1), 1);
  for (let place = 2 * Math.min(deepest, MOST_INDEXES) - 1; place > 0; place -= 2) {
    const alike = groupBy(groups, ({ parts, key }) => [key, ...parts.toSpliced(place, 1), parts.length].join("\0"));
    groups = [...alike.values()].map((same) => {
      const [first] = same;
      if (same.length === 1) return first;
      const indexes = same.map(({ parts }) => Number(parts[place]));
      const parts = place < first.parts.length ? first.parts.with(place, rangesOf(indexes)) : first.parts;
      return { ...first, parts, places: same.flatMap(({ places }) => places) };
    });
  }
  return groups.map(({ parts, places }) => ({
    label: parts.join(""),
    items: places.sort((left, right) => left - right).map((at) => items[at]),
  }));
}

/** The first few labels, and how many of the names they leave out. */
export function foldedText(names: readonly string[], most = 3): string {
  const shown = foldByName(names, (name) => name).slice(0, most);
  const rest = names.length - sumOf(shown, ({ items }) => items.length);
  const labels = shown.map(({ label }) => printable(label));
  return listed(rest > 0 ? [...labels, `${grouped(rest)} more`] : labels, Infinity);
}

const MOST_REMEMBERED = 10_000;

/** For a question about a name that its layer's number cannot change. A large model has 140,000 names of a few kinds. */
export function onceForAllLayers<Answer>(ask: (name: string) => Answer): (name: string) => Answer {
  const answers = new Map<string, { answer: Answer }>();
  return (name) => {
    const kind = name.replace(/\.\d+(?=\.)/g, ".0");
    let known = answers.get(kind);
    if (!known) {
      if (answers.size === MOST_REMEMBERED) answers.clear();
      known = { answer: ask(kind) };
      answers.set(kind, known);
    }
    return known.answer;
  };
}
