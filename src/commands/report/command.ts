import { matchingPaths } from "../../inputs/files/paths.js";
import type { Cast } from "../../numerics/casts.js";
import type { Options, Surroundings } from "../../options/common.js";
import type { Config } from "../../options/config.js";
import * as flags from "../../options/flags.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parseScale } from "../../options/quantities.js";
import { configOf, judgingOf, rangeCastsOf } from "../../options/settings.js";
import { OUTPUT_KINDS } from "../../output/report/kinds.js";
import { type Assessed, assemble, type Evidence, type Judging } from "../../report/assemble.js";
import { hasGate } from "../../report/gate/limits.js";
import { mergeReports } from "../../report/merge.js";
import { thinnedTest } from "../../report/recording/census.js";
import { roleOf } from "../../report/roles.js";
import { openReport } from "../../report/saved.js";
import type { Report } from "../../report/schema.js";
import { isAtChosenScale } from "../../report/selection.js";
import { callsOf } from "../../report/trial/settings.js";
import { InputError } from "../../support/errors.js";
import { printable, scaleText } from "../../support/text.js";
import { reportOutcome, withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

function missingCast({ casts }: Evidence, wanted: Cast[]): Cast | undefined {
  return wanted.find(({ id }) => !casts.some((cast) => cast.id === id));
}

function narrowedTo(casts: Cast[], evidence: Evidence): Evidence {
  const missing = missingCast(evidence, casts);
  if (missing) {
    throw new InputError(
      `the saved figures are for ${evidence.casts.map(({ id }) => id)}, and not for ${missing.id}.\nScan the tensors again with -f ${missing.id}.`,
    );
  }
  const tensors = evidence.tensors.map((tensor) => ({
    ...tensor,
    casts: Object.fromEntries(casts.map(({ id }) => [id, tensor.casts[id]])),
  }));
  return { ...evidence, casts, tensors };
}

/** What the config asks for, and the saved figures were not measured with. */
function configMismatch(config: Config, casts: Cast[], merged: Evidence): string | undefined {
  const scale = parseScale(config.scale ?? merged.scale, "scale");
  const isOtherScale = scale !== merged.scale || (config.scale !== undefined && merged.tensors.some(isAtChosenScale));
  const asked = missingCast(merged, casts)?.id ?? (isOtherScale ? `scale ${scaleText(scale)}` : undefined);
  return asked && `the config asks for ${asked}, which the saved figures were not measured with.`;
}

/** The steps that a long run's report retains decide for any limit, but not for a baseline or for other roles. */
function checkJudgeable(evidence: Evidence, { gate, roles }: Judging): void {
  const thinned = evidence.tensors.filter(thinnedTest(evidence));
  const changesRoles = thinned.some((tensor) => roleOf(tensor, roles) !== tensor.role);
  if (thinned.length === 0 || !(gate.baseline || changesRoles)) return;
  throw new InputError(
    `the report of this long run omits most steps, so it cannot be ${changesRoles ? "judged with other roles" : "compared with a baseline"}.\n` +
      "Scan the recording itself, or save its report with --all.",
  );
}

/** Merges saved reports and judges them anew. */
async function report(inputs: readonly string[], options: Options, { stdin }: Surroundings): Promise<Assessed> {
  const config = await configOf(options);
  const paths = (await Promise.all(inputs.map(matchingPaths))).flat();
  const writeOutputs = prepareOutputs(OUTPUT_KINDS, options, [...paths, options.baseline ?? config.baseline]);
  const saved: { path: string; report: Report }[] = [];
  for (const path of paths) saved.push({ path, report: await openReport(path, stdin) });
  const merged = mergeReports(saved);

  const savedIds = merged.casts.map(({ id }) => id);
  const wanted = options.formats ? rangeCastsOf(options) : rangeCastsOf(config, savedIds);
  const casts = !options.formats && missingCast(merged, wanted) ? merged.casts : wanted;
  const evidence = narrowedTo(casts, merged);

  const budgets = new Set(saved.map(({ report }) => report.advice.budget));
  const judging = await judgingOf(options, config, budgets.size === 1 ? [...budgets][0] : undefined);
  checkJudgeable(evidence, judging);
  const mismatch = configMismatch(config, wanted, merged);
  // A pass would be of another cast or scale than the one that the project uses.
  const gatesReplays = judging.gate.outputError !== undefined && callsOf(merged.runs).length > 0;
  if (mismatch && (hasGate(judging.gate) || gatesReplays))
    throw new InputError(`${mismatch}\nScan the tensors again with this config, or name another with --config.`);
  if (mismatch) evidence.warnings.push({ file: null, code: "config-mismatch", message: mismatch });
  // Like the budget, a saved limit goes on giving the verdicts. It gates only if it is given again.
  const [savedLimit, ...otherLimits] = new Set(saved.map(({ report }) => report.trial?.maxOutputError ?? undefined));
  const maxOutputError = judging.trial.maxOutputError ?? (otherLimits.length === 0 ? savedLimit : undefined);
  for (const tensor of evidence.tensors) tensor.role = roleOf(tensor, judging.roles);
  const result = await assemble(evidence, { ...judging, trial: { ...judging.trial, maxOutputError } });
  const failed = saved.find(({ report }) => report.gate?.passed === false);
  if (failed && !result.report.gate) {
    const message = `${printable(failed.path)} failed its gate when it was saved. Pass the same gate flags to apply it here.`;
    result.report.warnings.push({ file: null, code: "saved-gate-not-applied", message });
  }
  await writeOutputs(result);
  return result;
}

export const REPORT: CommandSpec = {
  arguments: { "<report.json...>": "reports saved with -o or --json" },
  flags: { Formats: flags.formats("all that were saved"), ...flags.FOR_A_REPORT },
  examples: ["report report.json -o report.html", "report rank-*.json --check -o merged.json"],
  run: async (paths, options, surroundings) => reportOutcome(await report(paths, withConfig(options), surroundings)),
};
