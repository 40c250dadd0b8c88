/** Small helpers that Node 20 lacks. */

export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Each distinct item with how often it occurs, the commonest first. */
export function byFrequency<T>(items: Iterable<T>): [item: T, count: number][] {
  const counts = new Map<T, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return [...counts].sort(([, left], [, right]) => right - left);
}

export function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

/** Without the items that equal an earlier one as JSON. */
export function distinct<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}

/** The first item with the greatest measure. */
export function greatest<T>(items: readonly T[], measure: (item: T) => number): T {
  let best = items[0];
  let bestMeasure = -Infinity;
  for (const item of items) {
    const itemMeasure = measure(item);
    if (itemMeasure > bestMeasure) {
      best = item;
      bestMeasure = itemMeasure;
    }
  }
  return best;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Works out the answer for each object once, and keeps it for as long as the object lives. */
export function oncePer<Key extends object, Answer>(find: (key: Key) => Answer): (key: Key) => Answer {
  const answers = new WeakMap<Key, Answer>();
  return (key) => {
    if (!answers.has(key)) answers.set(key, find(key));
    return answers.get(key) as Answer;
  };
}
