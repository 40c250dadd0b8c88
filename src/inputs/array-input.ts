/** A tensor in memory. The package's declarations lead here, so this file imports nothing. */
export interface ArrayInput {
  name: string;
  /** Any typed array. Bits of FP16, BF16 or FP8 go in a Uint16Array or Uint8Array, with the `dtype` option. */
  data: ArrayBufferView & { readonly length: number };
  /** The default is one axis. */
  shape?: readonly number[];
}
