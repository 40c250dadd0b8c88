/** Which part of a file is HDF5's. The library's bindings do not tell. */

import { readUpTo, type Source, startsWith } from "../../bytes/source.js";
import { HDF5 } from "../magic.js";
import { Walk } from "../walk.js";

/** For each version: the places of the size of an address, and of the first address. */
const LAYOUTS = [
  { addressBytesAt: 13, addressesAt: 24 },
  { addressBytesAt: 13, addressesAt: 28 },
  { addressBytesAt: 9, addressesAt: 12 },
  { addressBytesAt: 9, addressesAt: 12 },
];

/** For a file that the library has opened, and so has checked. The superblock is at 0, 512, 1024 and so on. */
export function extentOf(file: Source): { start: number; end: number } {
  let start = 0;
  while (start < file.size && !startsWith(readUpTo(file, start, HDF5.magic.length), HDF5.magic))
    start = Math.max(2 * start, HDF5.smallestUserBlock);
  const walk = new Walk(file, "HDF5 file");
  walk.position = start + HDF5.magic.length;
  const { addressBytesAt, addressesAt } = LAYOUTS[walk.byte()];
  walk.position = start + addressBytesAt;
  const addressBytes = walk.byte();
  walk.position = start + addressesAt;
  const [base, , end] = Array.from({ length: 3 }, () => walk.unsigned(addressBytes));
  // The base differs from the start when a user block was put in front afterwards.
  return { start, end: Math.min(start + Math.max(end - base, 0), file.size) };
}
