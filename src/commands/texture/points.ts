/** Where a table is sampled. Each point is a row of coordinates. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { readWhole } from "../../measure/operands.js";
import { seededRandom } from "../../numerics/random.js";
import { amaxOf } from "../../numerics/scaling.js";
import { InputError } from "../../support/errors.js";
import { counted, shapeText } from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import type { Table } from "./sampling.js";

/** Enough samples to give an L2 error to about 1%. */
const SEEDED_SAMPLES = 2 ** 15;
const FEWEST_SEEDED_POINTS = 256;

/** The first point is on the largest texel, so that the sample cannot miss an overflow. */
export function seededPoints({ values, shape, channels }: Table): Float64Array {
  const random = seededRandom(1);
  const count = Math.max(Math.floor(SEEDED_SAMPLES / channels), FEWEST_SEEDED_POINTS);
  const points = Float64Array.from({ length: count * shape.length }, (_, index) =>
    Math.fround(random() * (shape[index % shape.length] - 1)),
  );
  const amax = amaxOf(values, 0, values.length);
  const texel = Math.floor(values.findIndex((value) => Math.abs(value) === amax) / channels);
  points.set(shape.map((size, axis) => Math.floor(texel / product(shape.slice(axis + 1))) % size));
  return points;
}

export function givenPoints(at: HeldTensor, { shape }: Table): Float64Array {
  const given = at.values.shape;
  const isOneAxis = given.length === 1 && shape.length === 1;
  if (isOneAxis || given.at(-1) === shape.length) return readWhole(at);
  const hint = given.at(-1) === shape.length - 1 ? "\nIf the table's last axis holds channels, pass --channels." : "";
  throw new InputError(
    `--at has shape ${shapeText(given)}, and a table of shape ${shapeText(shape)} needs ${counted(shape.length, "coordinate")} in each row.${hint}`,
  );
}
