/** Sorts recordings into runs, and finds what each rank's file holds. */

import { posix } from "node:path";
import type { RecordingEntry } from "../../inputs/inputs.js";
import { type Listing, listLines } from "../../read/recording/file.js";
import type { Header, Result } from "../../read/recording/format.js";
import { parseResults } from "../../read/recording/results.js";
import { byFrequency, greatest, groupBy } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { isSixteenBit } from "../../tensor/dtypes.js";

/** A run of up to so many steps is reported whole. */
export const MOST_WHOLE_STEPS = 32;
/** How many of a run's lines are read ahead of the rest, unless it has more ranks. */
const SAMPLED_LINES = 64;

export interface Rank extends Listing, Pick<RecordingEntry, "file" | "admits"> {
  header: Header;
  /** The type of most of its matrix products. */
  products: string;
}

export interface Ranks {
  ranks: Rank[];
  /** The names of the results in some of the steps, which tell how large a step is. */
  sampledNames: Set<string>;
}

/** The type of most of the matrix products or, in a model with none, of most of the forward results. */
function productsOf(products: string[], forward: string[]): string {
  const telling = products.length > 0 ? products : forward;
  const narrow = telling.filter(isSixteenBit);
  const majority = 2 * narrow.length > telling.length ? narrow : telling.filter((dtype) => !isSixteenBit(dtype));
  return byFrequency(majority)[0]?.[0] ?? "float32";
}

function evenSample<T>(items: T[], most: number): T[] {
  const length = Math.min(items.length, most);
  return Array.from({ length }, (_, index) => items[Math.floor(((index + 0.5) * items.length) / length)]);
}

/** Which results are judged depends on the type of the products, so that is found first, from some of the steps. */
function rankOf({ file, admits, recording }: RecordingEntry, ranks: number, names: Set<string>): Rank {
  const listing = listLines(recording);
  const steps = listing.lines.filter(({ kind }) => kind === "step");
  const sample = evenSample(steps, Math.min(Math.ceil(SAMPLED_LINES / ranks), MOST_WHOLE_STEPS)).map((line) => {
    const { results } = parseResults(line);
    for (const { name } of results) names.add(name);
    const typesOf = (counts: (result: Result) => unknown): string[] => results.filter(counts).map(({ dtype }) => dtype);
    const forward = typesOf(({ role }) => role === "activations");
    return { products: typesOf(({ product }) => product), forward };
  });
  const products = productsOf(
    sample.flatMap((step) => step.products),
    sample.flatMap((step) => step.forward),
  );
  return { file, admits, header: recording.header, ...listing, products };
}

/** Version 1 does not say which run it is of, and is older than any that does. */
function runOf({ recording: { header } }: RecordingEntry): { run?: string; started: number } {
  return header.version === 1 ? { started: -Number.MAX_VALUE } : header;
}

/** One folder's files are one run's ranks, apart from those that an older run left there. */
export function* runsAmong(entries: readonly RecordingEntry[], warnings: Warning[]): Generator<Ranks> {
  const folders = groupBy(entries, ({ file }) => posix.join(file, "..", posix.basename(file).replace(/rank-\d+/, "")));
  for (const files of folders.values()) {
    const latest = greatest(files.map(runOf), ({ started }) => started);
    const own: RecordingEntry[] = [];
    for (const entry of files) {
      const message = "it is left from an older run than the other ranks, and was passed over.";
      if (runOf(entry).run === latest.run) own.push(entry);
      else warnings.push({ file: entry.file, code: "stale-rank", message });
    }
    const sampledNames = new Set<string>();
    const ranks = own.map((entry) => rankOf(entry, own.length, sampledNames));
    yield { ranks: ranks.sort((left, right) => left.header.rank - right.header.rank), sampledNames };
  }
}
