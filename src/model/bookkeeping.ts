/** What a trainer keeps about a run, beside the model. It is told by name, and never by a module's name alone. */

import { matching } from "./words.js";

/** Lightning and Fabric keep these at the top, Composer under `state`, and a file of several saves under a number. */
const TRAINER_STATE =
  /^(\d+\.)?((state|trainer)\.)?(callbacks|loops|(lr_)?schedulers?(_state(_dict)?)?|MixedPrecision\w*)[./]/;
const SCALER_STATE =
  /(^|[./])((grad|loss|amp)_?scaler?|dynamic_scale|scaler_state(_dict)?)([./]|$)|(^|[./])scaler[./]_?scale$/;
/** As transformers' Trainer and Accelerate name their files. */
const TRAINER_FILE = /^((scheduler|scaler)(_\d+)?\.(pt|bin)|training_args\.bin)$/;
const RANDOM_STATE = /(^|[._/])(rngs?|random_states?|rng_?states?)([._/]|$)/i;
/** A callback can hold real weights, as an average of the model's, and a few of those have one value. */
const PARAMETER = /(^|[._/])(weight|bias)$/;

export function isTrainerState(name: string, fileName: string): boolean {
  return !PARAMETER.test(name) && (TRAINER_STATE.test(name) || SCALER_STATE.test(name) || TRAINER_FILE.test(fileName));
}

/** PyTorch's optimizers keep one for each parameter. */
export const isStepCounter = matching(/(^|[./])step$/);

export function isRandomState(name: string, fileName: string): boolean {
  return RANDOM_STATE.test(name) || RANDOM_STATE.test(fileName);
}

/** Transformer Engine pickles its history of largest magnitudes under this name. */
export const isExtraState = matching(/(^|\.)_extra_state(\.|$)/);
