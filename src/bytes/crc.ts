/** CRC-32, as zip has it. Node has its own only from 20.15, and a table alone would take longer than a whole cast. */

const TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let rest = byte;
  for (let bit = 0; bit < 8; bit++) rest = (rest >>> 1) ^ (rest & 1 ? 0xedb88320 : 0);
  return rest;
});

/**
 * With z for a shift by one word, z^300 + z^155 + z^117 + z^89 + 1 is a multiple of the CRC's polynomial. So a word can
 * be dropped if it is added to those 145, 183, 211 and 300 places after it, and only the last 300 need the table.
 */
const KEPT = 300;
const PIECE_WORDS = 2 ** 15;
/** It starts with KEPT zeros. */
const scratch = new Int32Array(KEPT + PIECE_WORDS);
const kept = new Int32Array(KEPT);

function byTable(bytes: Uint8Array, state: number): number {
  let next = state;
  for (let index = 0; index < bytes.length; index++) next = TABLE[(next ^ bytes[index]) & 0xff] ^ (next >>> 8);
  return next;
}

function addedTo(words: Int32Array, index: number): number {
  return words[index - 145] ^ words[index - 183] ^ words[index - 211] ^ words[index - 300];
}

/** `piece` is more than KEPT whole words. */
function byFolding(words: Int32Array, piece: Uint8Array, state: number): number {
  const firstKept = piece.length >> 2;
  new Uint8Array(words.buffer, 4 * KEPT).set(piece);
  words[KEPT] ^= state;
  for (let index = KEPT; index < firstKept; index++) words[index] ^= addedTo(words, index);
  kept.set(words.subarray(firstKept, firstKept + KEPT));
  words.fill(0, firstKept, firstKept + KEPT);
  for (let index = 0; index < KEPT; index++) kept[index] ^= addedTo(words, firstKept + index);
  return byTable(new Uint8Array(kept.buffer), 0);
}

/** `before` is the CRC of what came before these bytes. */
export function crc32(bytes: Uint8Array, before = 0): number {
  let state = ~before;
  let rest = bytes;
  while (rest.length >= 8 * KEPT) {
    const length = Math.min(rest.length - (rest.length % 4), 4 * PIECE_WORDS);
    state = byFolding(scratch, rest.subarray(0, length), state);
    rest = rest.subarray(length);
  }
  return ~byTable(rest, state) >>> 0;
}
