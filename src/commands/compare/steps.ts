/** The steps that a quantised tensor's rounding may be blamed on. Its stored scales may be what is wrong. */

import { amaxFinder, readerOf, type Span } from "../../measure/spans.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { PER_TENSOR } from "../../numerics/formats.js";
import { forEachRun } from "../../numerics/tiling.js";
import type { Grain } from "../../tensor/encoding.js";
import { singlesOf } from "../../tensor/packed/parts.js";
import { readSteps, type Values } from "../../tensor/values.js";

/** A scale that is rounded up to a power of two stays within this of the least that would do. */
const MOST_SLACK = 2;
/** Smaller groups are taken together, or their amaxes would outweigh the values. */
const FEWEST_IN_A_TILE = 16;

/** Only its tiles matter: they make a span come with the amaxes that it cannot see itself. */
export function castWithTiles({ rows, columns }: Grain): Cast {
  const joined = columns * Math.max(Math.ceil(FEWEST_IN_A_TILE / (rows * columns)), 1);
  return { ...parseCast("int8"), id: "grain", scaling: { ...PER_TENSOR, rows, columns: joined } };
}

/** Reads a tensor's steps as float32. One that is far coarser than the reference's `span` needs becomes what it needs. */
export function stepReader(span: Span, grain?: Grain): (values: Values, start: number, into: Uint8Array) => void {
  if (!grain) return (values, start, into) => readSteps(values, start, singlesOf(into));
  const findAmaxes = amaxFinder(span, castWithTiles(grain), readerOf(span));
  const shareOfAmax = 2 / (2 ** grain.bits - 1);
  return (values, start, into) => {
    const steps = singlesOf(into);
    readSteps(values, start, steps);
    const { tiling, known } = findAmaxes(start, start + steps.length);
    forEachRun(tiling, start, steps.length, (from, to, tile) => {
      const needed = shareOfAmax * known.amaxes[tile - known.first];
      for (let index = from; index < to; index++) if (steps[index] > MOST_SLACK * needed) steps[index] = needed;
    });
  };
}
