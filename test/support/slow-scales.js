import { parseCast } from "../../src/numerics/casts.js";
import { round, roundToGrid } from "../../src/numerics/rounder.js";

function tileOf(index, shape, { rows, columns }) {
  if (rows === Infinity) return "all";
  const flattens = rows === 1 && shape.length >= 4;
  const width = flattens ? shape.slice(1).reduce((left, right) => left * right) : (shape.at(-1) ?? 1);
  const height = rows === 1 ? 1 : (shape.at(-2) ?? 1);
  const row = Math.floor(index / width);
  return [row / height, (row % height) / rows, (index % width) / columns].map(Math.floor).join();
}

function scaleOf(amax, tensorAmax, { name, format, scaling, rounding }) {
  if (amax === 0) return 1;
  if (name === "nvfp4") {
    const whole = tensorAmax / (448 * 6);
    return whole * Math.max(round(amax / 6 / whole, parseCast("fp8-e4m3:saturate")), 2 ** -9);
  }
  if (scaling.rule === "amax") {
    const scale = amax / format.max;
    return rounding === "toward-zero" && amax / scale < format.max ? scale * (1 - Number.EPSILON) : scale;
  }
  const isTooSmall = (scale) =>
    scaling.rule === "octave-up" ? amax / scale > format.max : amax / scale >= 2 ** (format.maxExponent + 1);
  let exponent = -127;
  while (exponent < 127 && isTooSmall(2 ** exponent)) exponent++;
  return 2 ** exponent;
}

/** Each value's scale straight from its definition. It is 1 for a cast that has none. */
export function slowScales(numbers, shape, cast) {
  if (!cast.scaling) return numbers.map(() => 1);
  const tiles = numbers.map((_, index) => tileOf(index, shape, cast.scaling));
  const amaxes = new Map();
  numbers.forEach((x, index) => {
    amaxes.set(tiles[index], Math.max(amaxes.get(tiles[index]) ?? 0, Number.isFinite(x) ? Math.abs(x) : 0));
  });
  const tensorAmax = [...amaxes.values()].reduce((left, right) => Math.max(left, right));
  const scales = new Map([...amaxes].map(([tile, amax]) => [tile, scaleOf(amax, tensorAmax, cast)]));
  return tiles.map((tile) => scales.get(tile));
}

/** The values after any cast, in float64. */
export function slowRounded(numbers, shape, id) {
  const cast = parseCast(id);
  const scales = slowScales(numbers, shape, cast);
  return numbers.map((x, at) => (cast.scaling && !Number.isFinite(x) ? x : round(x / scales[at], cast) * scales[at]));
}

/** A scaled cast's counts and errors. */
export function slowScaledStats(numbers, shape, id) {
  const cast = parseCast(id);
  const { format } = cast;
  const scales = slowScales(numbers, shape, cast);
  const counts = { overflow: 0, underflow: 0, subnormal: 0 };
  const sums = { count: 0, energy: 0, l2: 0, flushed: 0, relative: 0, max: 0 };
  numbers.forEach((x, index) => {
    if (x === 0 || !Number.isFinite(x)) return;
    const onGrid = roundToGrid(Math.abs(x) / scales[index], format, cast.rounding);
    if (onGrid > format.max) counts.overflow++;
    else if (onGrid === 0) counts.underflow++;
    else if (onGrid < format.minNormal) counts.subnormal++;
    const error = round(x / scales[index], cast) * scales[index] - x;
    sums.count++;
    sums.energy += x * x;
    sums.l2 += error * error;
    sums.flushed += onGrid < format.minNormal ? x * x : error * error;
    sums.relative += Math.abs(error / x);
    sums.max = Math.max(sums.max, Math.abs(error / x));
  });
  const l2Of = (sum) => (sum === 0 ? 0 : Math.sqrt(sum / sums.energy));
  const mean = sums.relative / (sums.count || 1);
  return { ...counts, error: { l2: l2Of(sums.l2), l2IfFlushed: l2Of(sums.flushed), mean, max: sums.max } };
}
