/**
 * The HDF5 library, with one source as all that it can see. This is h5wasm's build for browsers, whose file system is in
 * memory, so no link or external storage in a file can reach the disk. It also lets a pipe or a zip's entry be read.
 */

import { ready } from "h5wasm";
import { readInto, type Source } from "../../bytes/source.js";

export const library: Awaited<typeof ready> = await ready;

/** The parts of Emscripten's file system that its types leave out. */
interface FileSystem {
  create(path: string): { usedBytes: number; stream_ops: object };
  readdir(folder: string): string[];
  unlink(path: string): void;
  isChrdev(mode: number): boolean;
  stat(path: string): { mode: number };
  streams: (object | null)[];
  close(stream: object): void;
}

declare const WebAssembly: { Memory: { prototype: { buffer: ArrayBuffer; grow(pages: number): number } } };

const PAGE_BYTES = 2 ** 16;
const STANDARD_STREAMS = 3;
const NAME = "input";

const files = library.FS as unknown as FileSystem;
for (const path of files.readdir("/dev").map((name) => `/dev/${name}`))
  if (!path.startsWith("/dev/std") && files.isChrdev(files.stat(path).mode)) files.unlink(path);
const node = files.create(`/${NAME}`);

// Without this, a failed read leaves whatever was in the buffer.
library.activate_throwing_error_handler();
const pristine = library.HEAPU8.slice(0, library._malloc(2 ** 16) + 2 ** 16);

let mostHeapBytes = 2 ** 27;
const { grow } = WebAssembly.Memory.prototype;
// A damaged size would have the library take 2 GiB. No other code runs on this thread.
WebAssembly.Memory.prototype.grow = function (pages) {
  if (this.buffer.byteLength + pages * PAGE_BYTES > mostHeapBytes) throw new RangeError("the heap is at its limit");
  return grow.call(this, pages);
};

/** Lends bytes of the library's memory, and lets that grow by what inflating and unshuffling as many would take. */
export function withBuffer<T>(bytes: number, use: (pointer: number) => T): T {
  mostHeapBytes = Math.max(mostHeapBytes, 2 ** 27 + 6 * bytes);
  const pointer = library._malloc(bytes);
  if (pointer === 0) throw new Error("it needs too much memory");
  const result = use(pointer);
  library._free(pointer);
  return result;
}

/** An error unwinds through C without its cleaning up, so each file starts from the library's first state. */
export function openFile(source: Source, onRead: (position: number, bytes: Buffer) => void): bigint {
  for (const stream of files.streams.slice(STANDARD_STREAMS)) if (stream) files.close(stream);
  library.HEAPU8.set(pristine);
  node.usedBytes = source.size;
  node.stream_ops = {
    ...node.stream_ops,
    read(_: unknown, heap: Int8Array, offset: number, length: number, position: number): number {
      const into = Buffer.from(heap.buffer, offset, Math.max(Math.min(length, source.size - position), 0));
      if (into.length > 0) readInto(source, position, into);
      onRead(position, into);
      return into.length;
    },
  };
  return library.open(`/${NAME}`, library.H5F_ACC_RDONLY, false, -1, -1);
}
