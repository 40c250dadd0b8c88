/** Why a program's calls could not be replayed, in words. */

import { InputError } from "../../../support/errors.js";
import { printable } from "../../../support/text.js";
import type { Failure } from "./line.js";

const SAVED_GRADIENTS = "Or plan from saved gradients, with --gradients and --bits or --size.";
const ONE_RANK = "Load it whole, on one rank.";

const FAILURES: Record<string, [cause: string, hint: string]> = {
  uncopyable: ["the model or an argument cannot be copied", "Call it with plain tensors."],
  offloaded: ["some weights are offloaded", ONE_RANK],
  sharded: ["the model is sharded", ONE_RANK],
  collective: ["the model talks to other ranks", ONE_RANK],
  changed: ["the program has since replaced or freed a weight", "End the program after its calls."],
  cached: ["each continues from a cache, which hides most of the error", "Call the model on a whole input too."],
  "reference-raised": ["one raises in FP32, in evaluation mode", "Try a program that only runs the model."],
  "no-output": ["one returns no floating values that could move", "Return logits or embeddings from forward."],
  "no-gradient": [
    "no gradient reaches the weights from the outputs",
    "Return logits or embeddings from forward, without detach().",
  ],
  "backward-raised": ["the backward pass failed", "Try a program that only runs the model."],
  "out-of-memory": [
    "memory ran out",
    "It takes two FP32 copies of the weights, and one call's activations: try shorter inputs.",
  ],
};

export function replayError({ code, detail, site }: Failure): InputError {
  const [cause, hint] = FAILURES[code] ?? ["something failed", "Please report it."];
  const where = [detail, site].flatMap((text) => (text ? printable(text) : []));
  const more = where.length > 0 ? ` (${where.join(", at ")})` : "";
  return new InputError(`the program's calls cannot be replayed: ${cause}${more}.\n${hint} ${SAVED_GRADIENTS}`);
}
