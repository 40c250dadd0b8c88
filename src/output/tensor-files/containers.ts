/** The kinds of tensor file that we write, by extension. */

import { NPY_MAGIC } from "../../read/magic.js";
import { METADATA_KEY } from "../../read/safetensors.js";
import { InputError } from "../../support/errors.js";
import { quoted, shapeText } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import { type Dtype, elementBytes } from "../../tensor/dtypes.js";
import { zipChunks } from "./zip.js";

type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

export interface OutputTensor {
  name: string;
  dtype: Dtype;
  shape: number[];
  /** Called once, in the tensor's turn. Each chunk is valid until the next is asked for. */
  chunks(): Chunks;
}

export interface Container {
  /** Set when it has room for one tensor, without a name. */
  single?: boolean;
  keepsMetadata?: boolean;
  holds(dtype: Dtype): boolean;
  /** Whether a reader can tell the dtype from the file. */
  records(dtype: Dtype): boolean;
  chunks(tensors: OutputTensor[], metadata: Map<string, string>): Chunks;
}

/** NumPy cannot load the `<f1` that ml_dtypes writes for E5M2, so every type that it lacks is written as void. */
function npyCode({ npy }: Dtype): string | undefined {
  return npy === "f1" ? undefined : npy;
}

function npyHeader({ dtype, shape }: OutputTensor): Buffer {
  const descr = `${dtype.bytes === 1 ? "|" : "<"}${npyCode(dtype) ?? `V${elementBytes(dtype)}`}`;
  const fields = `{'descr': '${descr}', 'fortran_order': False, 'shape': ${shapeText(shape)}, }`;
  const prefix = `${NPY_MAGIC}\x01\x00..`;
  // The values start at a multiple of 64 bytes, after a newline.
  const length = Math.ceil((prefix.length + fields.length + 1) / 64) * 64;
  const header = Buffer.from(`${(prefix + fields).padEnd(length - 1)}\n`, "latin1");
  header.writeUInt16LE(header.length - prefix.length, prefix.length - 2);
  return header;
}

async function* npyChunks(tensor: OutputTensor): AsyncGenerator<Uint8Array> {
  yield npyHeader(tensor);
  yield* tensor.chunks();
}

async function* npzChunks(tensors: OutputTensor[]): AsyncGenerator<Uint8Array> {
  const awkward = tensors.find(
    ({ name }) => /^\/|^[a-z]:|\\|\0|(^|\/)\.\.\//i.test(name) || Buffer.byteLength(name) > 60_000,
  );
  if (awkward)
    throw new InputError(
      `a zip cannot hold the name ${quoted(awkward.name)}.\nWrite .safetensors, which takes any name.`,
    );
  yield* zipChunks(tensors.map((tensor) => ({ name: `${tensor.name}.npy`, chunks: () => npyChunks(tensor) })));
}

/** A safetensors file's header and size, its tensors in their order, and the byte at which each starts. */
export function safetensorsLayout<T extends Omit<OutputTensor, "chunks">>(
  tensors: T[],
  metadata: Map<string, string>,
): { header: Buffer; size: number; ordered: T[]; places: Map<string, number> } {
  if (tensors.some(({ name }) => name === METADATA_KEY))
    throw new InputError(`safetensors keeps the name ${METADATA_KEY} for itself.\nWrite .npz.`);
  // With the widest types first, every tensor is aligned, which loaders that map the file need.
  const ordered = tensors.toSorted((left, right) => elementBytes(right.dtype) - elementBytes(left.dtype));
  let end = 0;
  const entries = ordered.map((tensor) => {
    const begin = end;
    end += denseBytes(tensor);
    return [tensor.name, { dtype: tensor.dtype.safetensors, shape: tensor.shape, data_offsets: [begin, end] }] as const;
  });
  const extras = metadata.size > 0 ? [[METADATA_KEY, Object.fromEntries(metadata)]] : [];
  const json = Buffer.from(JSON.stringify(Object.fromEntries([...extras, ...entries])));
  const header = Buffer.alloc(8 + Math.ceil(json.length / 8) * 8, " ");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  json.copy(header, 8);
  const places = new Map(entries.map(([name, entry]) => [name, header.length + entry.data_offsets[0]]));
  return { header, size: header.length + end, ordered, places };
}

async function* safetensorsChunks(tensors: OutputTensor[], metadata: Map<string, string>): AsyncGenerator<Uint8Array> {
  const { header, ordered } = safetensorsLayout(tensors, metadata);
  yield header;
  for (const tensor of ordered) yield* tensor.chunks();
}

const inNumpy = { holds: () => true, records: (dtype: Dtype) => npyCode(dtype) !== undefined };

export const NPZ: Container = { ...inNumpy, chunks: npzChunks };

export const SAFETENSORS: Container = {
  keepsMetadata: true,
  holds: (dtype) => dtype.safetensors !== undefined,
  records: () => true,
  chunks: safetensorsChunks,
};

export const CONTAINERS = new Map<string, Container>([
  [".safetensors", SAFETENSORS],
  [".npz", NPZ],
  [".npy", { ...inNumpy, single: true, chunks: ([tensor]) => npyChunks(tensor) }],
  [".raw", { single: true, holds: () => true, records: () => false, chunks: ([tensor]) => tensor.chunks() }],
]);
