/** Finds the file's tensors among a module's weights by their values, since loaders rename, join and split them. */

import type { HeldTensor } from "../../../inputs/open-tensors.js";
import { nameLikeness } from "../../../model/wrappers.js";
import { parseCast } from "../../../numerics/casts.js";
import { round } from "../../../numerics/rounder.js";
import { distinct, greatest, sumOf } from "../../../support/collections.js";
import { product } from "../../../tensor/shape.js";
import { countOf, readNumbers } from "../../../tensor/values.js";
import type { Line, Weight } from "./line.js";

/** `count` values in a row. */
interface Piece<Of> {
  of: Of;
  start: number;
  count: number;
}

interface Link {
  weight: Piece<Weight>;
  tensor: Piece<HeldTensor>;
}

export interface Pairing {
  links: Link[];
  /** Those whose values the module has. One that repeats another's may have no link. */
  found: Set<HeldTensor>;
  /** The parameters that have values which are not in the file. */
  foreign: Weight[];
}

/** Pieces of the file's tensors, by their fingerprints. */
type Index = Map<string, Piece<HeldTensor>[]>;

const RUNS = 4;
const RUN_LENGTH = 16;
/** Two projections of each of this many experts. */
const MOST_PIECES = 2048;
/** A program may have loaded the file in any of these. */
const LOADED_AS = ["fp32", "fp16", "bf16"].map((id) => parseCast(id));

/** Where a fingerprint's runs start, and their length. */
function runsOf({ start, count }: Piece<unknown>): [start: number, length: number][] {
  if (count <= RUNS * RUN_LENGTH) return [[start, count]];
  return Array.from({ length: RUNS }, (_, run) => [
    start + Math.floor((run * (count - RUN_LENGTH)) / (RUNS - 1)),
    RUN_LENGTH,
  ]);
}

function piecesOf<Of>(of: Of, whole: number, count: number): Piece<Of>[] {
  if (whole % count !== 0 || whole / count > MOST_PIECES) return [];
  return Array.from({ length: whole / count }, (_, index) => ({ of, start: index * count, count }));
}

/** The program gives zero for NaN and Inf. */
function keyOf({ count }: Piece<unknown>, values: number[]): string {
  return `${count}:${values.map((value) => (Number.isFinite(value) ? value : 0))}`;
}

function indexOf(pieces: Piece<HeldTensor>[]): Index {
  const index: Index = new Map();
  for (const piece of pieces) {
    const runs = runsOf(piece).map(([start, length]) => readNumbers(piece.of.values, start, new Float64Array(length)));
    const values = runs.flatMap((run) => [...run]);
    const loaded = LOADED_AS.map((cast) => values.map((value) => round(value, cast)));
    for (const key of new Set(loaded.map((own) => keyOf(piece, own))))
      index.set(key, [...(index.get(key) ?? []), piece]);
  }
  return index;
}

function distinctShapes(shapes: number[][]): number[][] {
  return distinct(shapes).filter((shape) => product(shape) > 0);
}

export function holdsSeveral(whole: number[], part: number[]): boolean {
  return whole.at(-1) === part.at(-1) && product(whole) > product(part) && product(whole) % product(part) === 0;
}

export class Fingerprints {
  private readonly tensors: HeldTensor[];
  private readonly whole: Index;

  constructor(tensors: HeldTensor[]) {
    this.tensors = tensors.filter(({ values }) => values.dtype.kind === "float" && countOf(values) > 0);
    this.whole = indexOf(this.tensors.map((of) => ({ of, start: 0, count: countOf(of.values) })));
  }

  async pair(weights: Weight[], line: Line): Promise<Pairing> {
    const links = new Map<Weight, Link[]>();
    const found = new Set<HeldTensor>();
    const taken = new Set<Piece<HeldTensor>>();
    const match = async (pieces: Piece<Weight>[], index = this.whole): Promise<void> => {
      if (pieces.length === 0) return;
      const placesOf = (piece: Piece<Weight>): number[] =>
        runsOf(piece).flatMap(([start, length]) => Array.from({ length }, (_, offset) => start + offset));
      const samples = pieces.map((piece) => [piece.of.name, placesOf(piece)]);
      const { values } = await line.ask<{ values: number[][] }>({ kind: "sample", samples });
      for (const [at, weight] of pieces.entries()) {
        const alike = index.get(keyOf(weight, values[at]));
        if (!alike) continue;
        for (const { of } of alike) found.add(of);
        // Equal tensors, such as layers that were copied, may get different casts, so each needs its own weight.
        const tensor = greatest(alike, (one) => nameLikeness(one.of.name, weight.of.name) + (taken.has(one) ? 0 : 0.5));
        taken.add(tensor);
        links.set(weight.of, [...(links.get(weight.of) ?? []), { weight, tensor }]);
      }
    };
    const wholeOf = (of: Weight): Piece<Weight> => ({ of, start: 0, count: product(of.shape) });
    const matricesLeft = (): Weight[] =>
      weights.filter((weight) => weight.isParameter && weight.shape.length > 1 && !links.has(weight));
    const tensorsLeft = (): HeldTensor[] =>
      this.tensors.filter((tensor) => tensor.values.shape.length > 1 && !found.has(tensor));

    await match(weights.map(wholeOf).filter(({ count }) => count > 0));
    // A weight that joins several tensors, as all of a layer's experts.
    for (const shape of distinctShapes(tensorsLeft().map(({ values }) => values.shape))) {
      const joined = matricesLeft().filter((weight) => holdsSeveral(weight.shape, shape));
      await match(joined.flatMap((weight) => piecesOf(weight, product(weight.shape), product(shape))));
    }
    // A tensor that is split into several weights, as attention's three projections.
    for (const shape of distinctShapes(matricesLeft().map((weight) => weight.shape))) {
      const split = tensorsLeft().filter(({ values }) => holdsSeveral(values.shape, shape));
      if (split.length === 0) continue;
      const index = indexOf(split.flatMap((tensor) => piecesOf(tensor, countOf(tensor.values), product(shape))));
      const alike = matricesLeft().filter((weight) => product(weight.shape) === product(shape));
      await match(alike.map(wholeOf), index);
    }

    const isForeign = (weight: Weight): boolean =>
      weight.isParameter && sumOf(links.get(weight) ?? [], (link) => link.weight.count) < product(weight.shape);
    return { links: [...links.values()].flat(), found, foreign: weights.filter(isForeign) };
  }
}
