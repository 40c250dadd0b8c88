/** Values move as integers, so that no bit of a NaN changes. */

export type Units = Uint8Array | Uint16Array | Int32Array | BigInt64Array;

export function unitsOf({ buffer, byteOffset, length }: Uint8Array, bytes: number): Units {
  if (bytes === 8) return new BigInt64Array(buffer, byteOffset, length / 8);
  if (bytes === 4) return new Int32Array(buffer, byteOffset, length / 4);
  return bytes === 2 ? new Uint16Array(buffer, byteOffset, length / 2) : new Uint8Array(buffer, byteOffset, length);
}
