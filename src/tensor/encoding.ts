/** One way of storing a tensor's numbers, apart from their type. */
import type { Source } from "../bytes/source.js";
export interface Encoding<Stored> {
  /** Everything that a read may touch. The first holds the most. */
  sources(values: Stored): Source[];
  /** What it takes in its files. */
  storedBytes(values: Stored): number;
  /** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
  read(values: Stored, start: number, into: Uint8Array): void;
}
