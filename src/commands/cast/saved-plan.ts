/** Opens a saved plan, to apply it. */

import { z } from "zod";
import type { Stdin } from "../../bytes/files.js";
import { parseDocument } from "../../bytes/json-document.js";
import { readUpTo, release } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { placeKey } from "../../inputs/matching.js";
import { openInput } from "../../inputs/open.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { PLAN_TARGET, PLAN_VERSION } from "../../output/plan-file.js";
import { groupBy, isRecord } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable, quoted } from "../../support/text.js";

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

export type PlanEntry = Omit<z.output<typeof entrySchema>, "cast"> & { cast: Cast | null };

export interface SavedPlan {
  tensors: PlanEntry[];
  /** Its size then counts on what is not packed taking 16 bits. */
  isForCheckpoint: boolean;
}

const HOW_TO_SAVE = 'Save one with "precision-scan plan WEIGHTS --bits 5 -o plan.json".';

function notAPlan(label: string, why: string): InputError {
  return new InputError(`${label} is not a precision-scan plan: ${why}.\n${HOW_TO_SAVE}`);
}

async function documentAt(path: string, stdin: Stdin | undefined): Promise<{ label: string; data: unknown }> {
  const source = await openInput(path, stdin, { advance: () => {} });
  try {
    const { label, size } = source;
    if (size > 0 && !/^\s*[{/]/.test(decodeText(readUpTo(source, 0, 256))))
      throw notAPlan(label, "it does not start with {");
    checkLimit(label, LIMITS.plan, size);
    return { label, data: parseDocument(decodeText(readUpTo(source, 0, size)), label) };
  } finally {
    release(source);
  }
}

function castOf(id: string, name: string, label: string): Cast {
  try {
    return parseCast(id);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`${label} has no usable cast for ${quoted(name)}: ${error.message}`);
  }
}

export async function openPlan(path: string, stdin?: Stdin): Promise<SavedPlan> {
  const { label, data } = await documentAt(path, stdin);
  if (!isRecord(data) || typeof data.schemaVersion !== "number")
    throw notAPlan(label, 'it needs a "schemaVersion" that is a number');
  if ("advice" in data) throw new InputError(`${label} is a scan's report, and not a plan.\n${HOW_TO_SAVE}`);
  if (data.schemaVersion > PLAN_VERSION) {
    throw new InputError(
      `${label} has schema version ${data.schemaVersion}, and this release reads version ${PLAN_VERSION}.\nUpgrade precision-scan.`,
    );
  }
  const { data: plan, error } = z.object({ tensors: z.array(entrySchema) }).safeParse(data);
  if (!plan) {
    const [{ path: place, message }] = error.issues;
    throw new InputError(`${label} is a damaged plan: ${printable(`${place.join(".")}: ${message}`)}.`);
  }
  if (plan.tensors.every(({ cast }) => cast === null))
    throw new InputError(`${label} gives no tensor a cast. A plan chooses only when it has --bits.\n${HOW_TO_SAVE}`);
  const repeated = [...groupBy(plan.tensors, placeKey).values()].find(({ length }) => length > 1);
  if (repeated) throw new InputError(`${label} lists ${quoted(repeated[0].name)} twice.\nKeep one entry.`);
  return {
    isForCheckpoint: data.for === PLAN_TARGET,
    tensors: plan.tensors.map((tensor) => ({
      ...tensor,
      cast: tensor.cast === null ? null : castOf(tensor.cast, tensor.name, label),
    })),
  };
}
