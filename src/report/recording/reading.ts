/** Reads a run a step at a time, from all its ranks. */

import type { Threads } from "../../measure/threads/threads.js";
import { checkedLine, isKnown, type ListedLine } from "../../read/recording/file.js";
import type { Kind, Line } from "../../read/recording/format.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { mergePooled, POOL_LINES, type Pooled, type PooledLines } from "./pooling.js";
import type { Rank } from "./ranks.js";

/** Sums depend on their order, so the number of threads has no say in this. */
const RANKS_PER_TASK = 8;
/** To take in a worker's pooled results costs about as much as to parse two ranks' lines. */
const FEWEST_RANKS_SENT = 4;
/** How many tasks may be under way, or done and waiting their turn. */
const TASKS_AHEAD = 6;

/** Where a line of a step lies. `origin` is the place of its file among the run's. */
type StepLine = ListedLine & { kind: Kind; step: number; origin: number };

export interface ReadStep {
  step: number;
  /** In the order of execution. */
  results: Pooled[];
  /** Without their results. */
  lines: { line: Line; place: StepLine }[];
}

interface Submitted {
  places: StepLine[];
  endsStep: boolean;
  result: PooledLines | Promise<PooledLines>;
}

/** In the order of their steps and ranks, while later ones are already under way. */
async function* submitted(ranks: readonly Rank[], threads: Threads): AsyncGenerator<Submitted> {
  const lines = ranks.flatMap(({ lines }, origin) =>
    lines.filter(isKnown).flatMap(({ step, ...line }) => (step === undefined ? [] : { step, origin, ...line })),
  );
  lines.sort((left, right) => left.step - right.step);
  const waiting: Submitted[] = [];
  for (const ofStep of groupBy(lines, ({ step }) => step).values()) {
    const byRank = [...groupBy(ofStep, ({ origin }) => origin).values()];
    while (byRank.length > 0) {
      const some = byRank.splice(0, RANKS_PER_TASK);
      const places = some.flat();
      const sent = some.length < FEWEST_RANKS_SENT ? [] : places.map(({ text }) => text);
      const bytes = sumOf(sent, ({ size }) => size);
      const { result } = await threads.submitReading(POOL_LINES, some, sent, bytes);
      waiting.push({ places, endsStep: byRank.length === 0, result });
      const isUnderWay = waiting.some((task) => task.result instanceof Promise);
      yield* waiting.splice(0, isUnderWay ? Math.max(waiting.length - TASKS_AHEAD, 0) : waiting.length);
    }
  }
  yield* waiting;
}

export async function* readSteps(ranks: readonly Rank[], threads: Threads): AsyncGenerator<ReadStep> {
  let pooled: PooledLines["results"] | undefined;
  let lines: ReadStep["lines"] = [];
  for await (const { places, endsStep, result } of submitted(ranks, threads)) {
    const { results, fields } = await result;
    lines.push(...places.map((place, index) => ({ place, line: checkedLine(place, fields[index]) })));
    if (pooled) mergePooled(pooled, results);
    else pooled = results;
    if (!endsStep) continue;
    const inOrder = [...pooled.values()].sort((left, right) => left.order - right.order || left.origin - right.origin);
    yield { step: places[0].step, results: inOrder, lines };
    pooled = undefined;
    lines = [];
  }
}
