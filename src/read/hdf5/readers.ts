/** HDF5 files, alone or in Keras's zip. Their code, and the HDF5 library, load only when a file needs them. */

import { startsWith } from "../../bytes/source.js";
import type { Reader, ZipReader } from "../reader.js";

export const SIGNATURE = "\x89HDF\r\n\x1a\n";
/** Bytes of the user's own may come before the signature. */
export const SMALLEST_USER_BLOCK = 512;

export const hdf5Reader: Reader = {
  takes: "file",
  kind: "an HDF5 file",
  extensions: [".h5", ".hdf5"],
  recognises: (head) => startsWith(head, SIGNATURE),
  resembles: (head) => head.length >= SMALLEST_USER_BLOCK,
  async *read(source, context) {
    yield* (await import("./members.js")).hdf5Members(source, context);
  },
};

export const kerasReader: ZipReader = {
  takes: "zip",
  recognises: (names) => names.some((name) => /^model(_\d+)?\.weights\.(h5|npz)$/.test(name)),
  async *read(archive, members, context) {
    yield* (await import("./members.js")).kerasMembers(archive, members, context);
  },
};
