import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { addPiece, checkCrc } from "../../src/bytes/crc.js";
import { memorySource, slice } from "../../src/bytes/source.js";
import { noise } from "../support/product.js";
import { bytesOf } from "../support/writers.js";

const BYTES = bytesOf(noise(200_000, 1));
const START = 7;

test.each([
  ["none", []],
  ["all, in order", [7, 1000, 1000, 300_001, 300_001, 800_000]],
  ["out of order, with gaps", [500_000, 700_003, 20, 21, 21, 400_000]],
  ["overlapping", [100, 500_000, 100, 500_000, 400_000, 600_000]],
  ["empty", [100, 100, 100, 200]],
])("pieces give zlib's CRC of the whole: %s", (_, edges) => {
  const crcPieces = [];
  for (let index = 0; index < edges.length; index += 2) {
    const [start, end] = edges.slice(index);
    addPiece(crcPieces, { start, end, crc: crc32(BYTES.subarray(start, end)) });
  }
  const check = (crc) => () =>
    checkCrc({ ...slice(memorySource("member", BYTES), START), crcPieces: structuredClone(crcPieces) }, crc);
  const whole = crc32(BYTES.subarray(START));
  expect(check(whole)).not.toThrow();
  expect(check(whole + 1)).toThrow("do not match their CRC");
});
