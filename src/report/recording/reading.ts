/** Reads a run a step at a time, from all its ranks. */

import type { Threads } from "../../measure/threads/threads.js";
import { checkedLine, isKnown, type ListedLine } from "../../read/recording/file.js";
import type { Kind, Line } from "../../read/recording/format.js";
import { sumOf } from "../../support/collections.js";
import { mergePooled, POOL_LINES, type Pooled, type PooledLines, type RankLines } from "./pooling.js";
import type { Rank } from "./ranks.js";

/** Sums depend on their order, so the number of threads has no say in this. */
const RANKS_PER_TASK = 8;
/** To take in a worker's pooled results costs about as much as to parse two ranks' lines. */
const FEWEST_RANKS_SENT = 4;
/** How many tasks may be under way, or done and waiting their turn. */
const TASKS_AHEAD = 6;

interface Part extends RankLines {
  lines: (ListedLine & { kind: Kind })[];
}

export interface ReadStep {
  step: number;
  /** In the order of execution. */
  results: Pooled[];
  /** Without their results. */
  lines: { rank: Rank; line: Line; place: ListedLine }[];
}

/** Each step's lines, by rank. */
function partsByStep(ranks: readonly Rank[]): [step: number, parts: Part[]][] {
  const steps = new Map<number, Part[]>();
  for (const [origin, { lines }] of ranks.entries()) {
    for (const line of lines.filter(isKnown)) {
      if (line.step === undefined) continue;
      const parts = steps.get(line.step) ?? [];
      steps.set(line.step, parts);
      if (parts.at(-1)?.origin !== origin) parts.push({ origin, lines: [] });
      parts[parts.length - 1].lines.push(line);
    }
  }
  return [...steps].sort(([left], [right]) => left - right);
}

interface Submitted {
  step: number;
  parts: Part[];
  endsStep: boolean;
  result: PooledLines | Promise<PooledLines>;
}

/** In the order of their steps and ranks, while later ones are already under way. */
async function* submitted(ranks: readonly Rank[], threads: Threads): AsyncGenerator<Submitted> {
  const waiting: Submitted[] = [];
  for (const [step, all] of partsByStep(ranks)) {
    for (let start = 0; start < all.length; start += RANKS_PER_TASK) {
      const parts = all.slice(start, start + RANKS_PER_TASK);
      const sent = parts.length < FEWEST_RANKS_SENT ? [] : parts.flatMap(({ lines }) => lines.map(({ text }) => text));
      const { result } = await threads.submitReading(
        POOL_LINES,
        parts,
        sent,
        sumOf(sent, ({ size }) => size),
      );
      waiting.push({ step, parts, endsStep: start + parts.length === all.length, result });
      const isUnderWay = waiting.some((task) => task.result instanceof Promise);
      yield* waiting.splice(0, isUnderWay ? Math.max(waiting.length - TASKS_AHEAD, 0) : waiting.length);
    }
  }
  yield* waiting;
}

export async function* readSteps(ranks: readonly Rank[], threads: Threads): AsyncGenerator<ReadStep> {
  let pooled: PooledLines["results"] | undefined;
  let lines: ReadStep["lines"] = [];
  for await (const { step, parts, endsStep, result } of submitted(ranks, threads)) {
    const { results, fields } = await result;
    const places = parts.flatMap(({ origin, lines }) => lines.map((place) => ({ rank: ranks[origin], place })));
    lines.push(...places.map(({ rank, place }, index) => ({ rank, place, line: checkedLine(place, fields[index]) })));
    if (pooled) mergePooled(pooled, results);
    else pooled = results;
    if (!endsStep) continue;
    const inOrder = [...pooled.values()].sort((left, right) => left.order - right.order || left.origin - right.origin);
    yield { step, results: inOrder, lines };
    pooled = undefined;
    lines = [];
  }
}
