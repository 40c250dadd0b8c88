/** From recordings to the evidence of a report. Only one step is in memory whole, besides what the report retains. */

import type { Inputs, RecordingEntry } from "../../inputs/inputs.js";
import { type Threads, withThreads } from "../../measure/threads/threads.js";
import { sumOf } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { grouped } from "../../support/text.js";
import type { Evidence } from "../assemble.js";
import type { Scaled } from "../loss-scale.js";
import { isGradient, roleOf } from "../roles.js";
import { checkEstimable, draftOf, type Estimating, estimateStep, type RunSettings, tensorOf } from "./estimating.js";
import { Journal } from "./journal.js";
import { type FoundRun, MOST_WHOLE_STEPS, runsAmong } from "./ranks.js";
import { readSteps } from "./reading.js";
import { Thinning } from "./thinning.js";

interface Recorded extends Required<Pick<Evidence, "tensors" | "skipped" | "warnings" | "recordings" | "runs">> {
  repeats: Map<string, number>;
}

interface Reading extends Estimating {
  inputs: Inputs;
  readers: Threads;
}

/** The first step nearly always has some. */
async function findsGradients(runs: FoundRun[], { judging }: RunSettings, threads: Threads): Promise<boolean> {
  for (const { ranks, names } of runs) {
    for await (const { results } of readSteps(ranks, threads)) {
      const roles = results.filter(({ name }) => names.admits(name)).map((result) => roleOf(result, judging.roles));
      if (roles.some((role) => isGradient({ role }))) return true;
    }
  }
  return false;
}

async function readRun({ ranks, names, sampledNames }: FoundRun, reading: Reading, into: Recorded): Promise<void> {
  const { inputs, readers, judging, retainsAll } = reading;
  const stepLines = ranks.flatMap(({ lines }) => lines.filter(({ kind }) => kind === "step"));
  const steps = new Set(stepLines.map(({ step }) => step)).size;
  // A run with more results than a report can hold is thinned whatever was asked, and not lost.
  const { most } = LIMITS.recordedResults;
  const isTooLarge = into.tensors.length + steps * [...sampledNames].filter(names.admits).length > most;
  if (isTooLarge && retainsAll) {
    const message = `a report holds up to ${grouped(most)} results, so --all cannot retain every step of this run. Select fewer with --include.`;
    into.warnings.push({ file: ranks[0].file, code: "steps-omitted", message });
  }
  const isLong = isTooLarge || steps > MOST_WHOLE_STEPS;
  const isThinned = isTooLarge || (isLong && !retainsAll);

  const journal = new Journal(ranks, names, isThinned);
  const thinning = isThinned ? new Thinning(judging.gate) : undefined;
  let scaled: Scaled | undefined;
  for await (const read of readSteps(ranks, readers)) {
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
  for (const draft of thinning?.close(run, into.repeats) ?? []) into.tensors.push(tensorOf(draft));
  into.runs.push(run);
  into.skipped = into.skipped.concat(skipped);
  into.warnings = into.warnings.concat(journal.warnings);
  into.recordings = into.recordings.concat(ranks.map(({ file, products }) => ({ file, products })));
}

export async function readRuns(
  entries: readonly RecordingEntry[],
  inputs: Inputs,
  scan: RunSettings,
): Promise<Recorded> {
  checkEstimable(scan.job.casts);
  const recorded: Recorded = { tensors: [], skipped: [], warnings: [], recordings: [], runs: [], repeats: new Map() };
  const runs = runsAmong(entries, inputs, recorded.warnings);
  await withThreads(scan.threads, async (threads) => {
    threads.expectParsing();
    threads.expect(sumOf(entries, ({ recording }) => recording.text.size));
    // At a scale of 1 it makes no difference.
    const hasGradients = scan.job.scale === 1 || (await findsGradients(runs, scan, threads));
    for (const run of runs) await readRun(run, { ...scan, hasGradients, inputs, readers: threads }, recorded);
  });
  inputs.checkPicks();
  return recorded;
}
