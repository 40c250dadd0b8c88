/** A tensor's role, guessed from its name and its file's. */

import { posix } from "node:path";
import { onceForAllLayers } from "../support/fold-names.js";
import { isMasterWeight, isOptimizerState, OPTIMIZER_WORDS } from "./optimizer.js";
import { matching, tellingWords, wordsOf } from "./words.js";

export const ROLES = [
  "gradients",
  "activation-gradients",
  "activations",
  "weights",
  "optimizer-state",
  "unknown",
] as const;
/** Those that a recording gives. */
export const RESULT_ROLES = ["activations", "activation-gradients", "weights", "gradients"] as const;

export type Role = (typeof ROLES)[number];

/** Adagrad, AMSGrad, MADGRAD, autograd and tinygrad are no gradients. */
const GRADIENT_WORDS = /\bgradients\b|(?<!\b(ada|ams|mad|auto|tiny))grad\b|grads\b/;
/** In the middle of a file's name it is a model's or a company's. */
const GRADIENT_FILE = /^gradient\b|\bgradient$/;
const ACTIVATION_WORDS = /activations?\b/;
const WEIGHT_WORDS = /(weights?|bias(es)?|kernels?|models?|checkpoints?|\bckpt|\bparams|\bstate dict)\b/;
const MODEL_FILE = /\.(gguf|onnx|keras|ckpt)$/i;
/** A run's settings, with which people name its files. They say nothing of what is in one. */
const RUN_SETTING = /\bgrad(ient)? ((acc|accum|accumulation|clip|clipping)( steps)? \d+|checkpointing|penalty)\b/g;

function withoutSettings(words: string): string {
  return words.replace(RUN_SETTING, "");
}

function rolesIn(file: string): (name: string) => Role {
  const stem = posix.basename(file).replace(/(.)\.\w+(\.gz)?$/i, "$1");
  const inFile = withoutSettings(wordsOf(stem).join(" ")).replace(/\d+ ?/g, "").trim();
  const isModelFile = WEIGHT_WORDS.test(inFile) || MODEL_FILE.test(file);
  // MoCo's momentum encoder is a model.
  const isStateFile = OPTIMIZER_WORDS.test(inFile) || (/\bmomentum\b/.test(inFile) && !/\bencoder\b/.test(inFile));
  return (name) => {
    if (isMasterWeight(name)) return "weights";
    const inName = tellingWords(name).map(withoutSettings);
    const says = (pattern: RegExp): boolean => pattern.test(inFile) || inName.some((words) => pattern.test(words));
    // In model_and_optimizer.pt, what lies under "model" is not the optimizer's.
    const isModelPart = isModelFile && inName.length > 1 && WEIGHT_WORDS.test(inName[0]);
    if (isOptimizerState(name) || (isStateFile && !isModelPart)) return "optimizer-state";
    const isGradient = says(GRADIENT_WORDS) || GRADIENT_FILE.test(inFile);
    if (says(ACTIVATION_WORDS)) return isGradient ? "activation-gradients" : "activations";
    if (isGradient) return "gradients";
    return isModelFile || says(WEIGHT_WORDS) ? "weights" : "unknown";
  };
}

/** A file's tensors come together. */
let last: { file: string; guess(name: string): Role } | undefined;

export function guessRole({ file, name }: { file: string; name: string }): Role {
  if (last?.file !== file) last = { file, guess: onceForAllLayers(rolesIn(file)) };
  return last.guess(name);
}

/** Our recorder's name for an activation function's slope, which it works out in the backward pass. */
export const isDerivative = matching(/\.derivative\b/);

/** A recorded result of the forward pass of a module's part. The first model's own share their names with the loop's. */
export function isInLayer(name: string): boolean {
  return name.includes("/") && !isDerivative(name);
}

/** Recorded operations that grow past FP16's range in sound models, and that autocast computes in FP32. */
export const isWideUnderAutocast = matching(/\/(\w*_loss\w*|sum|pow|exp|linalg_vector_norm)(#\d+)?$/);

/** The name that a step's result has in a recording when an evaluation computes it. */
export function inEvaluation(name: string): string {
  return `evaluation:${name}`;
}

/** The key under which gradients are saved beside the weights, or the ending that each is given. */
const GRADIENT_MARK = /^((weight|param)_)?grad(s|ients)?[./]|[./]grad$/;

export const isMarkedGradient = matching(GRADIENT_MARK);

/** The name of the weight whose gradient it is. */
export function withoutGradientMark(name: string): string {
  return name.replace(GRADIENT_MARK, "");
}
