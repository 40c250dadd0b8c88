/** From recordings to the evidence of a report. Only one step is in memory whole, besides what the report retains. */

import type { Inputs, RecordingEntry } from "../../inputs/inputs.js";
import { type Threads, withThreads } from "../../measure/threads/threads.js";
import { sumOf } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { grouped } from "../../support/text.js";
import type { Evidence } from "../assemble.js";
import type { Scaled } from "../loss-scale.js";
import { isGradient, roleOf } from "../roles.js";
import type { Tensor } from "../schema.js";
import { checkEstimable, draftOf, type Estimating, estimateStep, tensorOf } from "./estimating.js";
import { Journal, type Names } from "./journal.js";
import { MOST_WHOLE_STEPS, type Rank, type Ranks, runsAmong } from "./ranks.js";
import { readSteps } from "./reading.js";
import { Thinning } from "./thinning.js";

interface Recorded extends Required<Pick<Evidence, "skipped" | "warnings" | "recordings" | "runs">> {
  tensors: Tensor[];
  repeats: Map<string, number>;
}

interface Scan extends Omit<Estimating, "hasGradients"> {
  retainsAll: boolean;
  threads: number | undefined;
}

interface Reading extends Estimating, Pick<Scan, "retainsAll"> {
  inputs: Inputs;
  threads: Threads;
}

interface FoundRun extends Ranks {
  names: Names;
}

/** The filters are asked once about each name. */
function namesOf(ranks: readonly Rank[], inputs: Inputs): Names {
  const answers = new Map<string, boolean>();
  const admits = (name: string): boolean => {
    let answer = answers.get(name);
    if (answer === undefined) {
      // Each file must see the name, to know that what was picked from it is there.
      answer = ranks.map((rank) => rank.admits(name)).includes(true);
      answers.set(name, answer);
    }
    return answer;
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

/** The first step nearly always has some. */
async function findsGradients(runs: FoundRun[], { judging }: Scan, threads: Threads): Promise<boolean> {
  for (const { ranks, names } of runs) {
    for await (const { results } of readSteps(ranks, threads)) {
      const roles = results.filter(({ name }) => names.admits(name)).map((result) => roleOf(result, judging.roles));
      if (roles.some((role) => isGradient({ role }))) return true;
    }
  }
  return false;
}

/** A run with more results than a report can hold is thinned whatever was asked, and not lost. */
function lengthOf(
  { ranks, sampledNames, names }: FoundRun,
  retainsAll: boolean,
  into: Recorded,
): Record<"isLong" | "isThinned", boolean> {
  const steps = new Set(
    ranks.flatMap(({ lines }) => lines.filter(({ kind }) => kind === "step").map(({ step }) => step)),
  );
  const stepSize = [...sampledNames].filter(names.admits).length;
  const { most } = LIMITS.recordedResults;
  const isTooLarge = into.tensors.length + steps.size * stepSize > most;
  if (isTooLarge && retainsAll) {
    const message = `a report holds up to ${grouped(most)} results, so --all cannot retain every step of this run. Select fewer with --include.`;
    into.warnings.push({ file: ranks[0].file, code: "steps-omitted", message });
  }
  const isLong = isTooLarge || steps.size > MOST_WHOLE_STEPS;
  return { isLong, isThinned: isTooLarge || (isLong && !retainsAll) };
}

async function readRun(found: FoundRun, reading: Reading, into: Recorded): Promise<void> {
  const { ranks, names } = found;
  const { inputs, threads, judging } = reading;
  const { isLong, isThinned } = lengthOf(found, reading.retainsAll, into);
  const journal = new Journal(ranks, names, isThinned);
  const thinning = isThinned ? new Thinning(judging.gate) : undefined;
  let scaled: Scaled | undefined;
  for await (const read of readSteps(ranks, threads)) {
    const { step, results, lines } = read;
    journal.addStep(read);
    for (const { place } of lines) inputs.advance(place.text, place.text.size);
    const selected = results.filter(({ name }) => names.selects(name));
    if (selected.length === 0) continue;
    const drafts = selected.map((pooled, place) => draftOf(pooled, step, place, ranks, judging));
    scaled = estimateStep(drafts, reading, isLong, scaled);
    if (thinning) thinning.add(step, scaled);
    else for (const draft of drafts) into.tensors.push(tensorOf(draft));
    checkLimit(lines[0].place.text.label, LIMITS.recordedResults, into.tensors.length + (thinning?.names ?? 0));
  }
  const { run, skipped } = journal.close();
  if (thinning) {
    const { drafts, omitted, omittedNonFinite, repeats } = thinning.close();
    for (const draft of drafts) into.tensors.push(tensorOf(draft));
    for (const [key, times] of repeats) into.repeats.set(key, times);
    for (const own of run.steps)
      if (omittedNonFinite.get(own.step)) own.omittedNonFinite = omittedNonFinite.get(own.step);
    run.omitted = omitted;
  }
  into.runs.push(run);
  into.skipped = into.skipped.concat(skipped);
  into.warnings = into.warnings.concat(journal.warnings);
  into.recordings = into.recordings.concat(ranks.map(({ file, products }) => ({ file, products })));
}

export async function readRuns(entries: readonly RecordingEntry[], inputs: Inputs, scan: Scan): Promise<Recorded> {
  checkEstimable(scan.job.casts);
  const recorded: Recorded = { tensors: [], skipped: [], warnings: [], recordings: [], runs: [], repeats: new Map() };
  const runs = Array.from(runsAmong(entries, recorded.warnings), (run) => ({
    ...run,
    names: namesOf(run.ranks, inputs),
  }));
  await withThreads(scan.threads, async (threads) => {
    threads.expectParsing();
    threads.expect(sumOf(entries, ({ recording }) => recording.text.size));
    // At a scale of 1 it makes no difference.
    const hasGradients = scan.job.scale === 1 || (await findsGradients(runs, scan, threads));
    for (const run of runs) await readRun(run, { ...scan, hasGradients, inputs, threads }, recorded);
  });
  inputs.checkPicks();
  return recorded;
}
