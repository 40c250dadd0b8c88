/** Guesses a tensor's role from its name and its file's. A module's own name, such as `gradient_head`, never gives one. */

import { posix } from "node:path";
import type { Place } from "../inputs/matching.js";
import { onceForAllLayers } from "../support/fold-names.js";
import type { Role } from "./roles.js";

/** Words that end in "grad" and name an optimizer or a library. */
const NO_GRADIENTS = /^(ada|ams|mad|auto|tiny)grad$/;
const OPTIMIZER_WORDS = /\b(optimi[sz]ers?|optim|opt state|optstate|exp avg)\b/;
const WEIGHT_WORDS = /(weights?|bias(es)?|kernels?|models?|checkpoints?|\bckpt|\bparams|\bstate dict)\b/;
/** A component is a container's, and not a module's, when it has no other words than these. */
const CONTAINER_WORD =
  /^(\w*grads?|gradients|activations?|optimi[sz]ers?|optim|opt|states?|dict|weights?|model|params?|named|base|\d+)$/;
/** What PyTorch's optimizers call the state that they keep for a parameter. */
const STATE_ENTRY =
  /(^|[./])((max_)?exp_avg\w*|exp_inf|momentum(_buffer)?|square_avg|grad_avg|acc_delta|mu_product|(row|col)_var)$|(^|\.)state\.\d+\./;
/** Optax's moments hold a tree of parameters. A module that is called `mu` holds a weight or a bias. */
const OPTAX_STATE = /^((\d+|inner_state)\.)*(mu|nu|trace)\.(?!(\d+\.)?(weight|bias)$)/;
const MASTER_WEIGHTS = /(^|\.)(single_partition_of_fp32_groups|fp32_(flat_)?groups(_flat)?|fp32_from_fp16)(\.|$)/;
const MODEL_FILES = /\.(gguf|onnx|keras|ckpt)$/i;
/** Longer names are told by their two ends. */
const LONGEST_NAME = 1000;

/** "fc1GradsAvg" as fc, 1, grads and avg. */
function wordsOf(text: string): string[] {
  return text.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g)?.map((word) => word.toLowerCase()) ?? [];
}

/** What the words of one place, a file's name or a component, say. */
interface Signs {
  optimizer: boolean;
  gradients: boolean;
  activations: boolean;
  weights: boolean;
}

function signsOf(words: string[]): Signs {
  const text = words.join(" ");
  return {
    optimizer: OPTIMIZER_WORDS.test(text),
    gradients: words.some((word) => word === "gradients" || (/grads?$/.test(word) && !NO_GRADIENTS.test(word))),
    activations: /activations?\b/.test(text),
    weights: WEIGHT_WORDS.test(text),
  };
}

function signsOfFile(file: string): Signs {
  const words = wordsOf(posix.basename(file).replace(/(.)\.\w+(\.gz)?$/i, "$1")).filter((word) => !/^\d/.test(word));
  const signs = signsOf(words);
  // In the middle of a name it is a model's or a company's.
  signs.gradients ||= words[0] === "gradient" || words.at(-1) === "gradient";
  signs.optimizer ||= words.includes("momentum") && !words.includes("encoder");
  signs.weights ||= MODEL_FILES.test(file);
  return signs;
}

function signsOfComponent(component: string, isLast: boolean): Signs {
  const words = wordsOf(component);
  // Many models have a module that is called just that.
  const isContainer = component !== "activation" && words.every((word) => CONTAINER_WORD.test(word));
  return signsOf(isLast || isContainer ? words : []);
}

export function isMasterWeight(name: string): boolean {
  return MASTER_WEIGHTS.test(name);
}

function roleOf(wholeName: string, inFile: Signs): Role {
  const name = wholeName.length > LONGEST_NAME ? `${wholeName.slice(0, 500)}.${wholeName.slice(-500)}` : wholeName;
  if (isMasterWeight(name)) return "weights";
  const inName = name.split(/[./]/).map((part, index, { length }) => signsOfComponent(part, index === length - 1));
  const says = (sign: keyof Signs): boolean => inFile[sign] || inName.some((signs) => signs[sign]);
  const isState = inName.some(({ optimizer }) => optimizer) || STATE_ENTRY.test(name) || OPTAX_STATE.test(name);
  // In model_and_optimizer.pt, what lies under "model" is not the optimizer's.
  const isModelPart = inFile.weights && inName.length > 1 && inName[0].weights;
  if (isState || (inFile.optimizer && !isModelPart)) return "optimizer-state";
  if (says("gradients")) return says("activations") ? "activation-gradients" : "gradients";
  if (says("activations")) return "activations";
  return says("weights") ? "weights" : "unknown";
}

/** A file's tensors come together. */
let last: { file: string; guess(name: string): Role } | undefined;

export function guessRole({ file, name }: Place): Role {
  if (last?.file !== file) {
    const inFile = signsOfFile(file);
    last = { file, guess: onceForAllLayers((kind) => roleOf(kind, inFile)) };
  }
  return last.guess(name);
}
