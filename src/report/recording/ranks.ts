/** Sorts recordings into runs, and finds what each rank's file holds. */

import { posix } from "node:path";
import type { Inputs, RecordingEntry } from "../../inputs/inputs.js";
import { type Listing, listLines } from "../../read/recording/file.js";
import type { Header } from "../../read/recording/format.js";
import { parseResults } from "../../read/recording/results.js";
import { byFrequency, greatest, groupBy } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { isSixteenBit } from "../../tensor/dtypes.js";

/** A run of up to so many steps is reported whole. */
export const MOST_WHOLE_STEPS = 32;
/** How many of a run's lines are read ahead of the rest, unless it has more ranks. */
const SAMPLED_LINES = 64;

export interface Rank extends Listing {
  file: string;
  header: Header;
  /** The type of most of its matrix products. */
  products: string;
}

/** The caller's filters. `selects` counts what it leaves out, and `admits` does not. */
export type Names = Record<"selects" | "admits", (name: string) => boolean>;

export interface FoundRun {
  ranks: Rank[];
  names: Names;
  /** The names of the results in some of the steps, which tell how large a step is. */
  sampledNames: Set<string>;
}

/** The filters are asked once about each name. */
function namesOf(entries: readonly RecordingEntry[], inputs: Inputs): Names {
  const answers = new Map<string, boolean>();
  const admits = (name: string): boolean => {
    // Each file must see the name, to know that what was picked from it is there.
    if (!answers.has(name)) answers.set(name, entries.map((entry) => entry.admits(name)).includes(true));
    return answers.get(name) === true;
  };
  const excluded = new Set<string>();
  const selects = (name: string): boolean => {
    if (admits(name)) return true;
    if (!excluded.has(name)) inputs.exclude(name);
    excluded.add(name);
    return false;
  };
  return { admits, selects };
}

/** A 16-bit type if most of them are, and else a wide one. */
function prevailing(dtypes: string[]): string {
  const isNarrow = 2 * dtypes.filter(isSixteenBit).length > dtypes.length;
  return byFrequency(dtypes).find(([dtype]) => isSixteenBit(dtype) === isNarrow)?.[0] ?? "float32";
}

function evenSample<T>(items: T[], most: number): T[] {
  const length = Math.min(items.length, most);
  return Array.from({ length }, (_, index) => items[Math.floor(((index + 0.5) * items.length) / length)]);
}

/** Which results are judged depends on the type of the products, so that is found first, from some of the steps. */
function rankOf({ file, recording }: RecordingEntry, ranks: number, names: Set<string>): Rank {
  const listing = listLines(recording);
  const steps = listing.lines.filter(({ kind }) => kind === "step");
  const products: string[] = [];
  const forward: string[] = [];
  for (const line of evenSample(steps, Math.min(Math.ceil(SAMPLED_LINES / ranks), MOST_WHOLE_STEPS))) {
    for (const { name, role, dtype, product } of parseResults(line).results) {
      names.add(name);
      if (product) products.push(dtype);
      if (role === "activations") forward.push(dtype);
    }
  }
  // In a model with no products, the forward results tell.
  return { file, header: recording.header, ...listing, products: prevailing(products.length > 0 ? products : forward) };
}

/** One folder's files are one run's ranks, apart from those that an older run left there. */
export function runsAmong(entries: readonly RecordingEntry[], inputs: Inputs, warnings: Warning[]): FoundRun[] {
  const folders = groupBy(entries, ({ file }) => posix.join(file, "..", posix.basename(file).replace(/rank-\d+/, "")));
  return [...folders.values()].map((files) => {
    const latest = greatest(files, ({ recording }) => recording.header.started).recording.header;
    const own: RecordingEntry[] = [];
    for (const entry of files) {
      const message = "it is left from an older run than the other ranks, and was passed over.";
      if (entry.recording.header.run === latest.run) own.push(entry);
      else warnings.push({ file: entry.file, code: "stale-rank", message });
    }
    const sampledNames = new Set<string>();
    const ranks = own.map((entry) => rankOf(entry, own.length, sampledNames));
    ranks.sort((left, right) => left.header.rank - right.header.rank);
    return { ranks, names: namesOf(own, inputs), sampledNames };
  });
}
