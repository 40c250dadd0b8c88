/** Shortens the names in a table's first column, so that each can still be told from the others. */

import { byFrequency, groupBy } from "../../support/collections.js";
import { widthOf } from "./width.js";

const MOST_NAME_PARTS = 32;

/** The longest start of `characters` that fits. */
function leading(characters: string[], width: number): string[] {
  let used = 0;
  const end = characters.findIndex((character) => {
    used += widthOf(character);
    return used > width;
  });
  return end < 0 ? characters : characters.slice(0, Math.max(end, 1));
}

function cutInTheMiddle(text: string, width: number): string {
  const start = leading([...text.slice(0, 2 * width)], Math.floor((width - 1) / 3)).join("");
  const end = leading([...text.slice(-2 * width)].reverse(), width - 1 - widthOf(start));
  return `${start}…${end.reverse().join("")}`;
}

function partsOf(name: string): string[] {
  return name.split(/(?=[./])/, MOST_NAME_PARTS + 1);
}

/** How many of the names have each component. */
function sharesOf(names: string[]): Map<string, number> {
  return new Map(byFrequency(names.flatMap((name) => [...new Set(partsOf(name))])));
}

/** Drops the components with the highest `commonness` first. */
function shortenedBy(name: string, width: number, commonness: (part: string) => number): string {
  const parts = partsOf(name);
  if (widthOf(name) <= width) return name;
  if (parts.length > MOST_NAME_PARTS) return cutInTheMiddle(name, width);
  const ranks = parts.map(commonness);
  const places = [...parts.keys()].sort((left, right) => ranks[right] - ranks[left]);
  let short = name;
  // One word stays, since a number alone names nothing.
  for (const place of places.filter((at) => ranks[at] > 0).slice(0, -1)) {
    if (widthOf(short) <= width || (ranks[place] <= 1 && place === parts.length - 1)) break;
    parts[place] = "…";
    short = parts.join("").replace(/\u2026+\.?/g, "…");
  }
  return widthOf(short) <= width ? short : cutInTheMiddle(short, width);
}

/** A name loses first the components that the most of its neighbours share, since those tell it from none of them. */
export function shortened(names: string[], width: number): string[] {
  if (names.every((name) => widthOf(name) <= width)) return names;
  const shares = sharesOf(names);
  // A layer's number tells most, however common it is.
  const commonness = (part: string): number => (/^\W*\d/.test(part) ? 0 : (shares.get(part) ?? 0));
  const shorts = new Map(names.map((name) => [name, shortenedBy(name, width, commonness)]));
  // Nobody tells "a…b" from "a.b".
  const lookOf = (name: string): string => (shorts.get(name) ?? name).replaceAll("…", ".");
  const lookAlikes = (): string[][] => [...groupBy(shorts.keys(), lookOf).values()].filter(({ length }) => length > 1);
  // Those that come out the same keep what they differ in or, failing that, their two ends.
  for (const alike of lookAlikes()) {
    const among = sharesOf(alike);
    const amongAlike = (part: string): number => (among.get(part) === alike.length ? commonness(part) : -1);
    for (const name of alike) shorts.set(name, shortenedBy(name, width, amongAlike));
  }
  for (const name of lookAlikes().flat()) if (widthOf(name) > width) shorts.set(name, cutInTheMiddle(name, width));
  return names.map((name) => shorts.get(name) ?? name);
}
