/** Refuses a checkpoint that we do not know to load as the model that was written. */

import { type FileEntry, skippedAmong } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { isExpert } from "../../model/layers.js";
import { isLayerWeight } from "../../model/parameters.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import { FP8_E4M3, isIntegerFormat } from "../../numerics/formats.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError } from "../../support/errors.js";
import { listed, printable, quoted } from "../../support/text.js";
import { lookUp, type Model } from "./model.js";
import { schemesOf } from "./packing.js";
import type { Casts } from "./storage.js";
import type { Architecture } from "./table-row.js";

const WAYS_ON =
  "write the rounded values to one file, with cast -o NAME.safetensors; or pass --unverified, and check the outputs yourself.";

/** `better` is a way to a checkpoint that does load. */
export function unverified(cause: string, better?: string): InputError {
  return new InputError(`${cause}\n${better ? `${better} Or else` : "You can"} ${WAYS_ON}`);
}

function labelsOf(casts: readonly Cast[]): string {
  return listed(casts.map(({ id }) => castLabel(id)));
}

export function verifiedArchitecture({ config, architecture }: Model): Architecture {
  if (architecture) return architecture;
  const type = config.model_type;
  if (typeof type !== "string")
    throw unverified("no config.json beside the weights gives a model_type, so we cannot tell that it loads packed.");
  const parts = Object.values(lookUp(config).parts).flatMap((part) => (part ? quoted(String(part)) : []));
  const subject = parts.length > 0 ? `${quoted(type)} made of ${listed(parts)}` : quoted(type);
  throw unverified(`${subject} is not among the models that transformers is known to load packed.`);
}

/**
 * Transformers can unpack one scheme as it loads. Several it unpacks only when the whole model is first called, which
 * comes too late for a model that reads its weights earlier, or whose parts are called on their own.
 */
export function mixesSchemes({ architecture, isSentenceTransformer }: Model): boolean {
  return architecture?.mixes !== false && !isSentenceTransformer;
}

/** Transformers unpacks experts by a path of its own, which knows neither NVFP4's second scale nor FP8's groups. */
export function suitsExperts(architecture: Architecture | undefined, cast: Cast): boolean {
  const isPlainFp8 = cast.name === FP8_E4M3.name && (isPerRow(cast) || isPerTensor(cast));
  const isUnpacked = isIntegerFormat(cast.format) || cast.name === "mxfp4" || isPlainFp8;
  return isUnpacked && (!architecture || architecture.schemes.includes(cast.name));
}

/** It takes one scheme for all of them, and assumes that they are packed if anything is. */
function refuseExperts(architecture: Architecture, tensors: readonly HeldTensor[], casts: Casts): void {
  const count = tensors.filter(({ name }) => isExpert(name) && isLayerWeight(name)).length;
  if (count === 0) return;
  const packed = [...casts].filter(([{ name }, { scaling }]) => scaling && isExpert(name));
  const schemes = schemesOf(packed.map(([, cast]) => cast));
  if (packed.length === count && schemes.length === 1 && suitsExperts(architecture, schemes[0])) return;
  const how = packed.length < count ? "that are not packed, among layers that are" : `in ${labelsOf(schemes)}`;
  throw unverified(
    `transformers loads wrong values, or fails, for experts ${how}.`,
    "Give every expert int4:group-32, or every expert int8.",
  );
}

export function refuseScheme({ type, schemes }: Architecture, cast: Cast): never {
  throw unverified(
    `transformers does not give back a ${quoted(type)} model in ${castLabel(cast.id)}.`,
    `It does in ${listed(schemes, 9)}.`,
  );
}

/** `tensors` are all the model's. */
export function refuseUnloadable(model: Model, tensors: readonly HeldTensor[], casts: Casts): void {
  const schemes = schemesOf(casts.values());
  if (schemes.length === 0) return;
  const architecture = verifiedArchitecture(model);
  refuseExperts(architecture, tensors, casts);
  if (schemes.length === 1 && !architecture.schemes.includes(schemes[0].name)) refuseScheme(architecture, schemes[0]);
  if (schemes.length > 1 && !mixesSchemes(model)) {
    const subject = model.isSentenceTransformer ? "sentence-transformers" : quoted(architecture.type);
    throw unverified(
      `a ${subject} model loads with only one packed scheme, and this would have ${labelsOf(schemes)}.`,
      '"precision-scan plan --for compressed-tensors" keeps to one.',
    );
  }
}

export function refuseUnread(entries: readonly FileEntry[]): void {
  const [unread] = unreadAmong(skippedAmong(entries));
  if (!unread) return;
  throw new InputError(
    `${quoted(unread.name)} cannot be read (${printable(unread.reason)}), so the checkpoint would be no whole model.\nStart from the model's unquantised weights.`,
  );
}
