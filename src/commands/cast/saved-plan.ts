/** Opens a saved plan, and finds the tensors that it is about in the input that it is applied to. */

import { z } from "zod";
import type { Stdin } from "../../bytes/files.js";
import { parseDocument } from "../../bytes/json-document.js";
import { readUpTo, release, type Source } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { matchTensors, placeKey } from "../../inputs/matching.js";
import { openInput } from "../../inputs/open.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { groupBy, isRecord } from "../../support/collections.js";
import { InputError, type Warning, warningOn } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, listedNames, printable, quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf } from "../../tensor/values.js";

const count = z.int().nonnegative();

/** All that applying a plan needs, so that one may also be written by hand or by a script. */
const entrySchema = z.object({
  name: z.string(),
  /** Null for a tensor that stays as stored. */
  cast: z.string().nullable(),
  file: z.string().default(""),
  shape: z.array(count).optional(),
  count: count.optional(),
  kept: z.string().nullish(),
});

type PlanEntry = Omit<z.output<typeof entrySchema>, "cast"> & { cast: Cast | null };

const HOW_TO_SAVE = 'Save one with "precision-scan plan WEIGHTS --bits 5 -o plan.json".';

function checkSize({ shape, count }: PlanEntry, { name, values }: HeldTensor): void {
  if (shape && !sameShape(shape, values.shape))
    throw otherModel(`${quoted(name)} has shape ${shapeText(values.shape)}, and the plan says ${shapeText(shape)}`);
  if (count !== undefined && count !== countOf(values))
    throw otherModel(`${quoted(name)} has ${counted(countOf(values), "value")}, and the plan says ${grouped(count)}`);
}

function otherModel(fault: string): InputError {
  return new InputError(`${fault}.\nWas the plan made for another model?`);
}

export class SavedPlan {
  constructor(
    readonly tensors: PlanEntry[],
    /** Its size then counts on what is not packed taking 16 bits. */
    readonly isForCheckpoint: boolean,
  ) {}

  /** The cast of each tensor that the plan narrows and the filters select. */
  applyTo(
    tensors: HeldTensor[],
    selects: (name: string) => boolean,
  ): { casts: Map<HeldTensor, Cast>; excluded: Set<HeldTensor>; warnings: Warning[] } {
    const matches = matchTensors(this.tensors, tensors);
    const missing = this.tensors.filter((entry) => entry.cast && !matches.has(entry) && selects(entry.name));
    if (missing.length > 0)
      throw otherModel(
        `the input lacks ${counted(missing.length, "tensor")} that the plan casts: ${listedNames(missing)}`,
      );
    const casts = new Map<HeldTensor, Cast>();
    const excluded = new Set<HeldTensor>();
    const unlisted = new Set(tensors.filter(({ name, values }) => values.shape.length > 1 && selects(name)));
    for (const [entry, tensor] of matches) {
      unlisted.delete(tensor);
      if (entry.kept === "excluded") excluded.add(tensor);
      if (!entry.cast || !selects(tensor.name)) continue;
      checkSize(entry, tensor);
      casts.set(tensor, entry.cast);
    }
    const message = `the plan does not list ${listedNames([...unlisted])}. What it does not list gets no cast from it.`;
    return { casts, excluded, warnings: warningOn([...unlisted], "not-in-plan", message) };
  }
}

function planIn(source: Source): SavedPlan {
  const { label, size } = source;
  const unusable = (fault: string, hint = HOW_TO_SAVE): InputError => new InputError(`${label} ${fault}.\n${hint}`);
  if (size > 0 && !/^\s*[{/]/.test(decodeText(readUpTo(source, 0, 256))))
    throw unusable("is not a precision-scan plan: it does not start with {");
  checkLimit(label, LIMITS.plan, size);
  const data = parseDocument(decodeText(readUpTo(source, 0, size)), label);
  if (!isRecord(data) || typeof data.schemaVersion !== "number")
    throw unusable('is not a precision-scan plan: it needs a "schemaVersion" that is a number');
  if ("advice" in data) throw unusable("is a scan's report, and not a plan");
  if (data.schemaVersion > PLAN_VERSION) {
    const versions = `has schema version ${data.schemaVersion}, and this release reads version ${PLAN_VERSION}`;
    throw unusable(versions, "Upgrade precision-scan.");
  }
  const { data: plan, error } = z.object({ tensors: z.array(entrySchema) }).safeParse(data);
  if (!plan) {
    const [{ path, message }] = error.issues;
    throw new InputError(`${label} is a damaged plan: ${printable(`${path.join(".")}: ${message}`)}.`);
  }
  if (plan.tensors.every(({ cast }) => cast === null))
    throw unusable("gives no tensor a cast. A plan chooses only with --bits, --size or --max-output-error");
  const repeated = [...groupBy(plan.tensors, placeKey).values()].find(({ length }) => length > 1);
  if (repeated) throw unusable(`lists ${quoted(repeated[0].name)} twice`, "Keep one entry.");
  const tensors = plan.tensors.map((tensor) => {
    try {
      return { ...tensor, cast: tensor.cast === null ? null : parseCast(tensor.cast) };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(`${label} has no usable cast for ${quoted(tensor.name)}: ${error.message}`);
    }
  });
  return new SavedPlan(tensors, data.for === PLAN_TARGET);
}

export async function openPlan(path: string, stdin?: Stdin): Promise<SavedPlan> {
  const source = await openInput(path, stdin, { advance: () => {} });
  try {
    return planIn(source);
  } finally {
    release(source);
  }
}
