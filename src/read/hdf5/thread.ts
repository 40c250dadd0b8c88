/** The thread that runs the HDF5 library. Damage can make that loop or trap, and a thread can be stopped. */

import { parentPort } from "node:worker_threads";
import type { Metadata } from "h5wasm";
import { cutShort, damaged, readUpTo, type Source } from "../../bytes/source.js";
import { InputError, messageOf } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { finishOptimising } from "../../support/optimiser.js";
import { clipped, grouped, printable, quoted } from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import { library, openFile, withBuffer } from "./sandbox.js";

export interface Dataset {
  kind: "dataset";
  path: string;
  metadata: Metadata;
  filters: { id: number; name: string }[];
  /** Keras marks its bfloat16 data, which HDF5 holds as opaque bytes, with an attribute. */
  hasDtypeAttribute: boolean;
}

/** The `target` of an external link is a file. */
type Member = Dataset | { kind: "alias" | "external"; path: string; target: string };

/** Part of a dataset. */
export interface Box {
  offsets: number[];
  shape: number[];
}

export type Calls = Pick<OpenFile, "list" | "locate" | "read">;

export interface Request {
  /** Tells one opening of a file from another. */
  opening: number;
  source: Source;
  call: keyof Calls;
  parameters: unknown[];
}

/** `spent` says that the thread is no longer to be trusted. */
export type Reply = { result: unknown } | { inputError: string; spent: boolean };

/** As a datatype's message has them: 16 bits, the exponent's place and size, the fraction's, and the bias. */
const HALF_LAYOUTS = new Map([
  ["float16", Buffer.from([0, 0, 16, 0, 10, 5, 0, 10, 15, 0, 0, 0])],
  ["bfloat16", Buffer.from([0, 0, 16, 0, 7, 8, 0, 7, 127, 0, 0, 0])],
]);
/** Each error leaves a little of the library's stack used for good. */
const MOST_ERRORS = 200;

let errors = 0;

class OpenFile {
  /** What is being read, for a message. */
  subject: string | undefined;
  private handle: bigint | undefined;
  private lastRead: number | undefined;
  /** Gathered only while listing. */
  private halves: Set<string> | undefined;

  constructor(
    readonly opening: number,
    private readonly source: Source,
  ) {}

  private get file(): bigint {
    this.handle ??= openFile(this.source, (position, bytes) => {
      this.lastRead = position;
      if (!this.halves) return;
      for (const [name, layout] of HALF_LAYOUTS) if (bytes.includes(layout)) this.halves.add(name);
    });
    return this.handle;
  }

  /** `seen` has the first path of each dataset, by its address. */
  private memberAt(path: string, seen: Map<string, string>): Member | undefined {
    const { file } = this;
    this.subject = path;
    const softTarget = library.get_symbolic_link(file, path);
    if (softTarget !== null) return { path, kind: "alias", target: softTarget };
    const { filename } = library.get_external_link(file, path);
    if (filename !== undefined) return { path, kind: "external", target: filename };
    const type = library.get_type(file, path);
    if (type === library.H5G_GROUP || type === library.H5G_TYPE) return undefined;
    const address = library.create_object_reference(file, path).join();
    const target = seen.get(address);
    if (target !== undefined) return { path, kind: "alias", target };
    seen.set(address, path);
    const metadata = library.get_dataset_metadata(file, path);
    const filters = metadata.chunks ? library.get_dataset_filters(file, path) : [];
    const isOpaque = metadata.type === library.H5T_class_t.H5T_OPAQUE.value;
    const hasDtypeAttribute = isOpaque && library.get_attribute_names(file, path).includes("dtype");
    return { path, kind: "dataset", metadata, filters, hasDtypeAttribute };
  }

  /** `halves` are the layouts of 16-bit float that the file describes. The library's bindings tell only a float's size. */
  list(): { members: Member[]; halves: string[] } {
    this.halves = new Set();
    const paths = library.get_names(this.file, "/", true);
    checkLimit(this.source.label, LIMITS.tensors, paths.length);
    const seen = new Map<string, string>();
    const members = paths.flatMap((path) => this.memberAt(path, seen) ?? []);
    const halves = [...this.halves];
    this.halves = undefined;
    return { members, halves };
  }

  /** Fills `into` little-endian. False if the data is kept in another file. */
  read(path: string, { offsets, shape }: Box, into: Uint8Array): boolean {
    const { file } = this;
    this.subject = path;
    const big = (sizes: number[]): bigint[] | null => (sizes.length > 0 ? sizes.map(BigInt) : null);
    try {
      withBuffer(into.length, (pointer) => {
        // The library leaves alone what was never written and has no fill value.
        library.HEAPU8.fill(0, pointer, pointer + into.length);
        library.get_dataset_data(file, path, big(shape), big(offsets), big(shape.map(() => 1)), BigInt(pointer));
        into.set(library.HEAPU8.subarray(pointer, pointer + into.length));
      });
      return true;
    } catch (error) {
      if (!/external raw data file/.test(messageOf(error))) throw error;
      errors++;
      this.handle = undefined;
      return false;
    }
  }

  /** The bindings do not tell an address. Asking for one element shows it: the library's read starts there. */
  private placeOf(path: string, offsets: number[], elementBytes: number): number | undefined {
    const element = Buffer.alloc(elementBytes);
    this.lastRead = undefined;
    if (!this.read(path, { offsets, shape: offsets.map(() => 1) }, element)) return undefined;
    if (this.lastRead === undefined) return undefined;
    const stored = readUpTo(this.source, this.lastRead, elementBytes);
    return stored.sort().equals(element.sort()) ? this.lastRead : undefined;
  }

  /** Where an unchunked dataset starts, if its elements lie side by side in the file as they are read. */
  locate(path: string, shape: number[], elementBytes: number): number | undefined {
    const origin = shape.map(() => 0);
    const corner = shape.map((size) => size - 1);
    const first = this.placeOf(path, origin, elementBytes);
    const last = this.placeOf(path, corner, elementBytes);
    return first !== undefined && last === first + (product(shape) - 1) * elementBytes ? first : undefined;
  }
}

/** The library's error is a stack of causes, the deepest last. */
function explain(error: unknown, { label, size }: Source, subject: string | undefined): InputError {
  if (error instanceof InputError) return error;
  const text = messageOf(error);
  const [, needed] = /truncated file:.*stored_eof = (\d+)/.exec(text) ?? [];
  if (needed) return cutShort(label, `: it should have ${grouped(Number(needed))} bytes, and has ${grouped(size)}`);
  if (/already open for write/.test(text))
    return new InputError(
      `${label} is marked as open for writing.\nWait, or if its writer died, run "h5clear -s" on it.`,
    );
  const causes = [...text.matchAll(/#\d+: .* in \w+\(\): (.*)/g)].map(([, cause]) => cause);
  const deepest = causes.at(-1) ?? `the HDF5 library failed on it (${text})`;
  const isChunk = deepest.startsWith("filter returned failure");
  const cause = isChunk ? "a chunk fails its checksum or does not decompress" : printable(clipped(deepest, 160));
  return damaged(label, "HDF5 file", subject === undefined ? cause : `in ${quoted(subject)}, ${cause}`);
}

let current: OpenFile | undefined;

function answer({ opening, source, call, parameters }: Request): Reply {
  const file = current?.opening === opening ? current : new OpenFile(opening, source);
  current = file;
  try {
    return { result: Reflect.apply(file[call], file, parameters) };
  } catch (error) {
    current = undefined;
    const spent = ++errors >= MOST_ERRORS || !messageOf(error).startsWith("HDF5-DIAG");
    if (spent) finishOptimising();
    return { inputError: explain(error, source, file.subject).message, spent };
  }
}

parentPort?.on("message", (request: Request) => parentPort?.postMessage(answer(request)));
