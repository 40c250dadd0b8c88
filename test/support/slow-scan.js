import { parseCast } from "../../src/numerics/casts.js";
import { round, roundToGrid } from "../../src/numerics/rounder.js";

function norm(values) {
  const amax = values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
  return amax === 0 ? [0, 0] : [amax, Math.sqrt(values.reduce((sum, value) => sum + (value / amax) ** 2, 0))];
}

function octaveOf(magnitude) {
  let octave = Math.ceil(Math.log2(magnitude)) - 1;
  while (2 ** octave < magnitude) octave++;
  return octave;
}

function castStats(magnitudes, id, scale) {
  const cast = parseCast(id);
  const onGrid = magnitudes.map((x) => roundToGrid(Math.min(x * scale, Number.MAX_VALUE), cast.format, cast.rounding));
  const counts = {
    overflow: onGrid.filter((q) => q > cast.format.max).length,
    underflow: onGrid.filter((q) => q === 0).length,
    subnormal: onGrid.filter((q) => q > 0 && q < cast.format.minNormal).length,
  };
  const errorsOf = (behaviour) =>
    magnitudes.map((x) => Math.abs(round(Math.min(x * scale, Number.MAX_VALUE), behaviour) / scale - x));
  const errors = errorsOf(cast);
  if (!errors.every(Number.isFinite)) return { ...counts, verdict: "overflow", error: null };
  const [amax, size] = norm(magnitudes);
  const l2Of = ([errorAmax, errorSize]) => (errorAmax === 0 ? 0 : (errorAmax / amax) * (errorSize / size));
  const relative = errors.map((error, index) => error / magnitudes[index]);
  const error = {
    l2: l2Of(norm(errors)),
    l2IfFlushed: l2Of(norm(errorsOf({ ...cast, ftz: true }))),
    mean: relative.reduce((sum, value) => sum + value, 0) / (relative.length || 1),
    max: relative.reduce((largest, value) => Math.max(largest, value), 0),
  };
  const roundoff = 2 ** -(cast.format.fractionBits + (cast.rounding === "toward-zero" ? 0 : 1));
  if (error.max === 0) return { ...counts, error, verdict: "exact" };
  return { ...counts, error, verdict: error.l2 <= roundoff ? "fits" : "degraded" };
}

/** A tensor's figures straight from their definitions, with the scalar rounder and nothing else of the product. */
export function slowScan(numbers, ids, scale = 1) {
  const finite = numbers.filter(Number.isFinite);
  const magnitudes = finite.filter((x) => x !== 0).map(Math.abs);
  const histogram = {};
  for (const octave of magnitudes.map(octaveOf)) histogram[octave] = (histogram[octave] ?? 0) + 1;
  const [maxAbs, size] = norm(magnitudes);
  const nan = numbers.filter(Number.isNaN).length;
  return {
    count: numbers.length,
    nonzero: magnitudes.length,
    zeros: finite.length - magnitudes.length,
    nan,
    inf: numbers.length - finite.length - nan,
    minAbs: magnitudes.length > 0 ? magnitudes.reduce((least, x) => Math.min(least, x)) : null,
    maxAbs,
    rms: maxAbs * (size / Math.sqrt(finite.length || 1)),
    histogram,
    casts: Object.fromEntries(ids.map((id) => [id, castStats(magnitudes, id, scale)])),
  };
}
