/**
 * What transformers 5 loads of a mixture's experts. It unpacks them by a path of its own, with one scheme for the
 * whole model and without NVFP4's second scale. Only under FP8 does it let plain ones through.
 */

import { type Cast, castLabel, distinctById } from "../numerics/casts.js";
import { FP8_E4M3, isIntegerFormat } from "../numerics/formats.js";
import { isPerRow, isPerTensor } from "../numerics/scaling.js";
import type { Warning } from "../support/errors.js";
import { listed } from "../support/text.js";
import { isExpert } from "../write/checkpoint/entries.js";

/** What experts take in NVFP4's place: as many bits, and about the same error. */
export const NARROW_EXPERT_CAST = "int4:group-32";
/** The group, in a plan, of experts that share one cast across all layers. */
export const ALL_EXPERTS = "*.experts";
export const HOW_TO_NAME_GRADIENTS =
  "Transformers joins a layer's experts as it loads them, and " +
  'model.save_pretrained("gradients", state_dict=gradients) saves their gradients apart again.';

interface CastTensor {
  name: string;
  cast?: Cast;
}

function isPlainFp8(cast: Cast): boolean {
  return cast.name === FP8_E4M3.name && (isPerRow(cast) || isPerTensor(cast));
}

export function suitsExperts(cast: Cast): boolean {
  return isIntegerFormat(cast.format) || cast.name === "mxfp4" || isPlainFp8(cast);
}

function schemesOf(tensors: readonly CastTensor[]): Cast[] {
  return distinctById(tensors.flatMap(({ cast }) => (cast?.scaling ? cast : [])));
}

/** How the experts are stored, if that is a way that does not load. */
function troubleIn(tensors: readonly CastTensor[]): string | undefined {
  const experts = tensors.filter(({ name }) => isExpert(name) && name.endsWith(".weight"));
  if (experts.length === 0) return undefined;
  const schemes = schemesOf(experts);
  // It then takes their scheme from the other layers.
  if (schemes.length === 0)
    return schemesOf(tensors).every(isPlainFp8) ? undefined : "left unpacked among packed layers";
  const labels = listed(schemes.map(({ id }) => castLabel(id)));
  if (schemes.length > 1 || !suitsExperts(schemes[0])) return `in ${labels}`;
  return isPlainFp8(schemes[0]) || experts.every(({ cast }) => cast?.scaling) ? undefined : `only partly in ${labels}`;
}

export function expertWarnings(tensors: readonly CastTensor[]): Warning[] {
  const trouble = troubleIn(tensors);
  if (!trouble) return [];
  const message =
    `transformers 5 loads wrong values, or fails, for experts ${trouble}. ` +
    "For it, give every expert the same one of int4, int8, mxfp4 and fp8-e4m3:per-row.";
  return [{ file: null, code: "experts-misread", message }];
}
