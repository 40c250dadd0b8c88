/** Every kind of container that we read. A large reader's code is loaded only when a file needs it. */

import { type Source, startsWith } from "../bytes/source.js";
import { distributedReader } from "./distributed/reader.js";
import { flaxReader } from "./flax/reader.js";
import { ggufReader } from "./gguf/reader.js";
import { hdf5Reader, kerasReader } from "./hdf5/readers.js";
import { jsonReader } from "./json/reader.js";
import { npyReader } from "./numpy/npy.js";
import { onnxReader } from "./onnx/reader.js";
import { pickleReader, torchZipReader } from "./pickle/readers.js";
import type { Member, ReadContext, Reader, ZipReader } from "./reader.js";
import { recordingReader } from "./recording/reader.js";
import { safetensorsReader } from "./safetensors/reader.js";

const npzReader: ZipReader = {
  takes: "zip",
  recognises: () => true,
  async *read(archive, members, context) {
    yield* (await import("./numpy/npz.js")).npzMembers(archive, members, context);
  },
};

/** The members of one whole zip. */
export async function* zipMembers(source: Source, context: ReadContext): AsyncGenerator<Member> {
  const members = await (await import("../bytes/zip.js")).listZip(source);
  const names = members.map(({ name }) => name);
  const reader = ZIP_READERS.find(({ recognises }) => recognises(names)) ?? npzReader;
  yield* reader.read(source, members, context);
}

export const zipReader: Reader = {
  takes: "file",
  kind: "a zip archive, as NPZ and Keras files are",
  extensions: [".npz", ".keras"],
  recognises: (head) => startsWith(head, "PK\x03\x04") || startsWith(head, "PK\x05\x06"),
  async *read(source, context) {
    yield* (await import("./appended/records.js")).recordMembers(source, context);
  },
};

/** In the order in which they are tried: the surest signs first. */
const READERS: readonly (Reader | ZipReader)[] = [
  npyReader,
  zipReader,
  torchZipReader,
  kerasReader,
  npzReader,
  ggufReader,
  hdf5Reader,
  safetensorsReader,
  onnxReader,
  flaxReader,
  distributedReader,
  pickleReader,
  recordingReader,
  jsonReader,
];

export const FILE_READERS = READERS.filter((reader) => reader.takes === "file");
const ZIP_READERS = READERS.filter((reader) => reader.takes === "zip");
