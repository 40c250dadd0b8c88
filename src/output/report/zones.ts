/** Where a cast's underflow, subnormal, normal and overflow zones lie on the axis of stored magnitudes. */
import type { Cast } from "../../numerics/casts.js";
import { edgesOf } from "../../numerics/rounder.js";

/** Each is the log2 of the magnitude at which that zone begins. */
export interface Zones {
  subnormal: number;
  normal: number;
  overflow: number;
}

export function zonesAt({ subnormal, normal, overflow }: Zones, scale: number): Zones {
  const shift = Math.log2(scale);
  return { subnormal: subnormal - shift, normal: normal - shift, overflow: overflow - shift };
}

export function zonesOf(cast: Cast, scale: number): Zones {
  const { nonzero, normal, overflow } = edgesOf(cast);
  return zonesAt(
    { subnormal: Math.log2(nonzero.at), normal: Math.log2(normal.at), overflow: Math.log2(overflow.at) },
    scale,
  );
}

/** The octaves to draw: those of the data, and any of the zones' edges that is near. */
export function axisFor(octaves: readonly number[], zones: readonly Zones[]): { low: number; high: number } {
  const lowest = Math.min(...octaves) - 1;
  const highest = Math.max(...octaves);
  const near = zones.flatMap(Object.values).filter((edge: number) => edge > lowest - 16 && edge < highest + 24);
  return { low: Math.floor(Math.min(lowest, ...near)) - 2, high: Math.ceil(Math.max(highest, ...near)) + 2 };
}
