/** Opens a saved report. */

import type { Stdin } from "../bytes/files.js";
import { asUtf8 } from "../bytes/text.js";
import { openInput } from "../inputs/open.js";
import { verdictFor } from "../measure/stats.js";
import { parseCast } from "../numerics/casts.js";
import { Held } from "../read/held.js";
import { readDocument } from "../read/json/document.js";
import { headOf } from "../read/magic.js";
import { isRecord } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { printable, quoted } from "../support/text.js";
import { type Report, reportSchema } from "./schema.js";
import { callsOf } from "./trial/settings.js";

/** What the schema cannot say: that the parts agree. */
function inconsistency({ casts, tensors, runs }: Report): string | undefined {
  if (tensors.length === 0 && callsOf(runs).length === 0) return "tensors: there are none";
  const misnamed = casts.find(({ id }) => parseCast(id).id !== id);
  if (misnamed) return `${quoted(misnamed.id)} is not the id of a cast`;
  for (const { name, casts: results, histogram, nonzero, maxAbs } of tensors) {
    const missing = casts.find(
      ({ id }) => !results[id] || (results[id].error === null) !== (results[id].verdict === "overflow"),
    );
    if (missing) return `${quoted(name)} has no whole result for ${missing.id}`;
    const inHistogram = Object.values(histogram).reduce((sum, count) => sum + count, 0);
    const beyond = Object.keys(histogram).some((octave) => 2 ** (Number(octave) - 1) >= maxAbs);
    if (inHistogram !== nonzero || beyond) return `the histogram of ${quoted(name)} does not match its other figures`;
  }
  return undefined;
}

/** Earlier releases had other limits for some scaled casts. A merge or a baseline must hold all to the same. */
function withTodaysVerdicts(report: Report): Report {
  const scaled = report.casts.map(({ id }) => parseCast(id)).filter(({ scaling }) => scaling);
  for (const cast of scaled) {
    for (const { casts } of report.tensors) casts[cast.id].verdict = verdictFor(casts[cast.id].error, cast);
  }
  return report;
}

function validated(data: unknown, label: string): Report {
  const version = isRecord(data) ? data.schemaVersion : undefined;
  if (typeof version !== "number")
    throw new InputError(
      `${label} is not a precision-scan report.\nSave one with "precision-scan FILE -o report.json".`,
    );
  if (version > 1)
    throw new InputError(
      `${label} has schema version ${version}, and this release reads version 1.\nUpgrade precision-scan.`,
    );
  const { data: report, error } = reportSchema.safeParse(data);
  const fault = report
    ? inconsistency(report)
    : printable(`${error.issues[0].path.join(".")}: ${error.issues[0].message}`);
  if (!report || fault) throw new InputError(`${label} is a damaged report: ${fault}.`);
  return withTodaysVerdicts(report);
}

export async function openReport(path: string, stdin?: Stdin): Promise<Report> {
  const held = new Held();
  const progress = { advance: () => {} };
  try {
    const source = held.adopt(await openInput(path, stdin, progress));
    if (source.size === 0) throw new InputError(`${source.label} is empty.`);
    const text = held.adopt(await asUtf8(source, progress));
    const isJson = /^[\s\0]*[{/]/.test(headOf(text).toString());
    return validated(isJson ? readDocument(text) : undefined, source.label);
  } finally {
    held.letGo();
  }
}
