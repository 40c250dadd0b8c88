/**
 * Recovers the order of a model's parameters, which safetensors loses and an optimizer's state depends on.
 * PyTorch lists a module's parameters together, so the shapes in the optimizer's groups settle most of it.
 * Only siblings of the same shapes are ordered by their names.
 */

import { hasUsualPlace, usualRank, withoutNumbers } from "../../model/module-order.js";
import { biasBeside, isBias, isSparedDecay } from "../../model/parameters.js";
import { groupBy } from "../../support/collections.js";
import { quoted } from "../../support/text.js";
import type { HeldTensor } from "../open-tensors.js";
import type { Parameter } from "./optimizer.js";

/** Each way in which two groups are usually made tells the weights of the second. */
const SPLITS: ((weight: HeldTensor) => boolean)[] = [
  ({ name }) => isSparedDecay(name),
  ({ name, values }) => isBias(name) || values.shape.length < 2,
  ({ values }) => values.shape.length < 2,
];

/** Far more than any real model takes. Past it, the search gives up. */
const MOST_TRIES_PER_WEIGHT = 200;

interface Module {
  word: string;
  path: string;
  /** In their usual order. A weight itself has none. */
  children: Module[];
  /** All that it holds, for each of the optimizer's groups. */
  weights: HeldTensor[][];
}

function moduleOf(parts: string[], weights: HeldTensor[][]): Module {
  const wordOf = ({ name }: HeldTensor): string => name.split(".")[parts.length] ?? "";
  const byWord = weights.map((group) => groupBy(group, wordOf));
  const words = [...new Set(byWord.flatMap((group) => [...group.keys()]))];
  const weightsUnder = (word: string): HeldTensor[][] => byWord.map((group) => group.get(word) ?? []);
  const isWeight = words.length === 1 && words[0] === "";
  const children = (isWeight ? [] : words)
    .map((word) => ({ word, rank: usualRank(word, words) }))
    .sort((left, right) => left.rank - right.rank || left.word.localeCompare(right.word, "en", { numeric: true }))
    .map(({ word }) => moduleOf([...parts, word], weightsUnder(word)));
  return { word: parts.at(-1) ?? "", path: parts.join("."), children, weights };
}

/** Two siblings whose matrices could change places, and whose names do not say which comes first. */
function doubtIn({ children }: Module): string | undefined {
  const matricesOf = ({ weights }: Module): string =>
    weights
      .flat()
      .flatMap(({ values: { shape } }) => (shape.length > 1 ? shape.join("x") : []))
      .sort()
      .join();
  for (const [matrices, alike] of groupBy(children, matricesOf)) {
    const words = [...groupBy(alike, ({ word }) => withoutNumbers(word))];
    if (matrices === "" || words.length < 2 || words.every(([word]) => hasUsualPlace(word))) continue;
    const [one, other] = words.map(([, [{ path }]]) => quoted(path));
    return `${one} and ${other} have the same shapes, and no usual order`;
  }
  return children.map(doubtIn).find((doubt) => doubt !== undefined);
}

/** The pairs, if the model's modules can be put in an order that gives the groups' shapes. */
function search(model: Module, groups: Parameter[][]): Map<Parameter, HeldTensor> | undefined {
  const pairs = new Map<Parameter, HeldTensor>();
  let triesLeft = MOST_TRIES_PER_WEIGHT * groups.flat().length;

  /** Whether the parameters from `starts` on have the module's shapes, in any order. One without state has any shape. */
  const hasShapes = ({ weights }: Module, starts: number[]): boolean =>
    weights.every((own, group) => {
      const free = groupBy(own, ({ values }) => String(values.shape));
      const run = groups[group].slice(starts[group], starts[group] + own.length);
      return run.every(({ state }) => !state || free.get(String(state.first.values.shape))?.pop());
    });

  function place(module: Module, starts: number[]): boolean {
    if (triesLeft-- <= 0 || !hasShapes(module, starts)) return false;
    if (module.children.length > 0) return placeAll(module.children, starts);
    for (const [group, [weight]] of module.weights.entries())
      if (weight) pairs.set(groups[group][starts[group]], weight);
    return true;
  }

  function placeAll(modules: Module[], starts: number[]): boolean {
    if (modules.length === 0) return true;
    const candidates = /^\d+$/.test(modules[0].word) ? [modules[0]] : modules;
    return candidates.some((module) => {
      if (!place(module, starts)) return false;
      const rest = modules.filter((other) => other !== module);
      const after = starts.map((start, group) => start + module.weights[group].length);
      return placeAll(rest, after);
    });
  }

  const starts = groups.map(() => 0);
  return place(model, starts) ? pairs : undefined;
}

/** The ways to deal the weights to groups of these sizes. */
function dealings(weights: HeldTensor[], groups: Parameter[][]): HeldTensor[][][] {
  const splits = SPLITS.map((isSecond) => [weights.filter((weight) => !isSecond(weight)), weights.filter(isSecond)]);
  return [[weights], ...splits, ...splits.map((split) => split.toReversed())].filter(
    (dealt) => dealt.length === groups.length && dealt.every(({ length }, group) => length === groups[group].length),
  );
}

/** Gives the pairs, or why it cannot. */
export function pairByUsualOrder(allGroups: Parameter[][], weights: HeldTensor[]): Map<Parameter, HeldTensor> | string {
  const groups = allGroups.filter(({ length }) => length > 0);
  const shapes = new Set(groups.flat().map(({ state }) => String(state?.first.values.shape)));
  // A buffer or a frozen weight is not among the parameters.
  const trained = weights.filter(({ values }) => shapes.has(String(values.shape)));
  for (const dealt of [...dealings(weights, groups), ...dealings(trained, groups)]) {
    const model = moduleOf([], dealt);
    const pairs = search(model, groups);
    if (pairs) return doubtIn(model) ?? pairs;
  }
  return "no usual order of the weights gives the shapes in the optimizer's groups";
}

/**
 * Models define their norms in any order, and shapes cannot show it. So a vector's pair is sure only if it is the bias
 * that follows its own matrix, or no other that is left has its size.
 */
export function ambiguousAmong(groups: Parameter[][], pairs: Map<Parameter, HeldTensor>): Set<HeldTensor> {
  const isMatrix = ({ values }: HeldTensor): boolean => values.shape.length > 1;
  const isBiasOf = (vector: HeldTensor, previous: HeldTensor | undefined): boolean =>
    previous !== undefined && isMatrix(previous) && vector.name === biasBeside(previous.name);
  const loose = groups.flatMap((group) => {
    const weights = group.flatMap((parameter) => pairs.get(parameter) ?? []);
    return weights.filter((weight, index) => !isMatrix(weight) && !isBiasOf(weight, weights[index - 1]));
  });
  const bySize = groupBy(loose, ({ values }) => String(values.shape));
  return new Set([...bySize.values()].filter(({ length }) => length > 1).flat());
}
