/** What the main thread asks of the thread that runs the HDF5 library, and what it hears back. */

import type { Metadata } from "h5wasm";
import type { Source } from "../../bytes/source.js";

export interface Dataset {
  kind: "dataset";
  metadata: Metadata;
  filters: { id: number; name: string }[];
  /** Keras marks its bfloat16 data, which HDF5 holds as opaque bytes, with an attribute. */
  hasDtypeAttribute: boolean;
}

export type Entry = { path: string } & (
  | Dataset
  | { kind: "alias"; target: string }
  | { kind: "external"; file: string }
);

export type Half = "float16" | "bfloat16";

export interface Listing {
  entries: Entry[];
  /** The layouts of 16-bit float that the file describes. The library's bindings tell only a float's size. */
  halves: Half[];
}

/** Part of a dataset. */
export interface Box {
  offsets: number[];
  shape: number[];
}

export interface Calls {
  list(): Listing;
  /** Where an unchunked dataset starts, if its elements lie side by side in the file as they are read. */
  locate(path: string, shape: number[], elementBytes: number): number | undefined;
  /** Fills `into` little-endian. False if the data is kept in another file. */
  read(path: string, box: Box, into: Uint8Array): boolean;
}

export interface Request {
  /** Tells one opening of a file from another. */
  opening: number;
  source: Source;
  call: keyof Calls;
  parameters: unknown[];
}

/** `spent` says that the thread is no longer to be trusted. */
export type Reply = { result: unknown } | { inputError: string; spent: boolean };

export function damagedText({ label }: Source, why: string): string {
  return `${label} is a damaged HDF5 file: ${why}.\nSave or download it again.`;
}
