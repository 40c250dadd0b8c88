/** Exact powers of two and exponents. `Math.log2` and `**` may be a last digit off, and are slow. */

const LOWEST = -1074;
const HIGHEST = 1023;
const POWERS = everyPower();

/** A loop at the top level would have V8 compile all of the bundle's start for speed. */
function everyPower(): Float64Array {
  const powers = new Float64Array(HIGHEST - LOWEST + 1);
  for (let index = 0, power = Number.MIN_VALUE; index < powers.length; index++, power *= 2) powers[index] = power;
  return powers;
}

const double = new Float64Array(1);
const words = new Uint32Array(double.buffer);

export function powerOfTwo(exponent: number): number {
  if (exponent < LOWEST) return 0;
  return exponent > HIGHEST ? Infinity : POWERS[exponent - LOWEST];
}

/** floor(log2 |x|), for a finite x that is not zero. */
export function floorLog2(x: number): number {
  double[0] = x;
  const field = (words[1] >>> 20) & 0x7ff;
  if (field > 0) return field - 1023;
  return x === 0 ? LOWEST - 1 : floorLog2(x * 2 ** 64) - 64;
}

/** ceil(log2 |x|): the e with 2^(e-1) < |x| <= 2^e. */
export function ceilLog2(x: number): number {
  const exponent = floorLog2(x);
  return powerOfTwo(exponent) === Math.abs(x) ? exponent : exponent + 1;
}

export function isPowerOfTwo(x: number): boolean {
  return powerOfTwo(floorLog2(x)) === x;
}

export function isNegative(x: number): boolean {
  double[0] = x;
  return words[1] >>> 31 === 1;
}
