/** GGML's quantised types: blocks that each hold a run of codes together with their scales. */

import { bytesOf, readInto, type Source } from "../bytes/source.js";
import { instantiate } from "../support/package.js";
import type { Dtype } from "./dtypes.js";
import type { Encoding, Grain } from "./encoding.js";

export interface Block {
  length: number;
  bytes: number;
}

/** Each has a decoder of its name in the kernel. */
export const BLOCKS = {
  Q8_0: { length: 32, bytes: 34, bits: 8 },
  Q4_0: { length: 32, bytes: 18, bits: 4 },
  Q4_1: { length: 32, bytes: 20, bits: 4 },
  Q5_0: { length: 32, bytes: 22, bits: 5 },
  Q5_1: { length: 32, bytes: 24, bits: 5 },
  Q2_K: { length: 256, bytes: 84, bits: 2 },
  Q3_K: { length: 256, bytes: 110, bits: 3 },
  Q4_K: { length: 256, bytes: 144, bits: 4 },
  Q5_K: { length: 256, bytes: 176, bits: 5 },
  Q6_K: { length: 256, bytes: 210, bits: 6 },
  MXFP4: { length: 32, bytes: 17, bits: 3 },
} satisfies Record<string, Block & Pick<Grain, "bits">>;

export type BlockScheme = keyof typeof BLOCKS;

export interface Coded {
  encoding: "coded";
  /** Always float32. */
  dtype: Dtype;
  shape: number[];
  scheme: BlockScheme;
  /** Exactly the blocks. */
  source: Source;
  bigEndian: boolean;
}

interface Kernel {
  decoders: Record<BlockScheme, (from: number, end: number) => void>;
  configure(bigEndian: boolean, givesSteps: boolean): void;
  stored: Uint8Array;
  decoded: Uint8Array;
}

let kernel: Kernel | undefined;

function loadKernel(): Kernel {
  const { exports, memory } = instantiate("blocks.wasm");
  const mostValues = Number(exports.MOST_VALUES);
  return {
    decoders: exports as Kernel["decoders"],
    configure: exports.configure as Kernel["configure"],
    stored: new Uint8Array(memory.buffer, Number(exports.STORED), 2 * mostValues),
    decoded: new Uint8Array(memory.buffer, Number(exports.DECODED), 4 * mostValues),
  };
}

function decode({ scheme, source, bigEndian }: Coded, start: number, into: Uint8Array, of: "values" | "steps"): void {
  kernel ??= loadKernel();
  const { stored, decoded } = kernel;
  const { length, bytes } = BLOCKS[scheme];
  const end = start + into.length / 4;
  for (let position = start; position < end; ) {
    const first = position - (position % length);
    const last = Math.min(first + decoded.length / 4, end);
    const storedBytes = Math.ceil((last - first) / length) * bytes;
    readInto(source, (first / length) * bytes, stored.subarray(0, storedBytes));
    kernel.configure(bigEndian, of === "steps");
    kernel.decoders[scheme](stored.byteOffset, stored.byteOffset + storedBytes);
    into.set(decoded.subarray(4 * (position - first), 4 * (last - first)), 4 * (position - start));
    position = last;
  }
}

export const CODED: Encoding<Coded> = {
  sources: ({ source }) => [source],
  storedBytes: ({ source }) => source.size,
  read: (values, start, into) => decode(values, start, into, "values"),
  steps: (values, start, into) => decode(values, start, bytesOf(into), "steps"),
  grain: ({ scheme }) => ({ rows: 1, columns: BLOCKS[scheme].length, bits: BLOCKS[scheme].bits }),
};
