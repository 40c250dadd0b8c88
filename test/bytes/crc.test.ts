import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { crc32 } from "../../src/bytes/crc.js";
import { noise } from "../support/product.js";
import { bytesOf } from "../support/writers.js";

test.each([0, 1, 2399, 2400, 2403, 2 ** 17, 2 ** 17 + 2401, 399_999])(
  "%i bytes have zlib's CRC, whole or in parts",
  (length) => {
    const bytes = bytesOf(noise(100_000, 1)).subarray(1, 1 + length);
    const gzipped = gzipSync(bytes, { level: 0 });
    const expected = gzipped.readUInt32LE(gzipped.length - 8);
    const third = Math.floor(length / 3);
    expect([crc32(bytes), crc32(bytes.subarray(third), crc32(bytes.subarray(0, third)))]).toEqual([expected, expected]);
  },
);
