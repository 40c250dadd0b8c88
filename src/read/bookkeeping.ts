/** What a trainer keeps about a run, beside the model. It is told by name, and never by a module's name alone. */

import { type Skip, skip } from "./skips.js";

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

/** For a member that holds one value. */
export function skipOfSingleValue(name: string, fileName: string): Skip | undefined {
  if (/(^|[./])step$/.test(name)) return skip("bookkeeping", "step counter");
  return isTrainerState(name, fileName) ? skip("bookkeeping", "trainer's state") : undefined;
}

/** For a member that holds integers. */
export function skipOfRandomState(name: string, fileName: string): Skip | undefined {
  return RANDOM_STATE.test(name) || RANDOM_STATE.test(fileName) ? skip("bookkeeping", "random state") : undefined;
}
