/** MessagePack, one token at a time. A token's payload or children follow it, and are the caller's to step over. */

import { Walk } from "../walk.js";

export type Token =
  | { kind: "map" | "list" | "text" | "bytes"; length: number }
  | { kind: "extension"; length: number; type: number }
  | { kind: "integer" | "float"; value: number }
  | { kind: "flag"; value: boolean | null };

export class Tokens extends Walk {
  /** Sizes come in runs of tags, each twice as wide as the last. */
  private sized(tag: number, first: number, firstBytes: number): number {
    return this.unsigned(firstBytes << (tag - first), true);
  }

  private signed(bytes: number): number {
    return bytes === 8 ? Number(this.bytes(8).readBigInt64BE()) : this.bytes(bytes).readIntBE(0, bytes);
  }

  next(): Token {
    const tag = this.byte();
    if (tag < 0x80) return { kind: "integer", value: tag };
    if (tag < 0x90) return { kind: "map", length: tag - 0x80 };
    if (tag < 0xa0) return { kind: "list", length: tag - 0x90 };
    if (tag < 0xc0) return { kind: "text", length: tag - 0xa0 };
    if (tag === 0xc1) throw this.damaged(`byte ${this.position - 1} starts no value`);
    if (tag < 0xc4) return { kind: "flag", value: tag === 0xc0 ? null : tag === 0xc3 };
    if (tag < 0xc7) return { kind: "bytes", length: this.sized(tag, 0xc4, 1) };
    if (tag < 0xca) return { kind: "extension", length: this.sized(tag, 0xc7, 1), type: this.byte() };
    if (tag === 0xca) return { kind: "float", value: this.bytes(4).readFloatBE() };
    if (tag === 0xcb) return { kind: "float", value: this.bytes(8).readDoubleBE() };
    if (tag < 0xd0) return { kind: "integer", value: this.sized(tag, 0xcc, 1) };
    if (tag < 0xd4) return { kind: "integer", value: this.signed(1 << (tag - 0xd0)) };
    if (tag < 0xd9) return { kind: "extension", length: 1 << (tag - 0xd4), type: this.byte() };
    if (tag < 0xdc) return { kind: "text", length: this.sized(tag, 0xd9, 1) };
    if (tag < 0xde) return { kind: "list", length: this.sized(tag, 0xdc, 2) };
    if (tag < 0xe0) return { kind: "map", length: this.sized(tag, 0xde, 2) };
    return { kind: "integer", value: tag - 0x100 };
  }

  /** The length of the next token, which must be of this kind. */
  lengthOf(kind: "map" | "list" | "text" | "bytes", what: string): number {
    const token = this.next();
    if (token.kind !== kind) throw this.damaged(`${what} is missing`);
    return token.length;
  }

  key(): string {
    const token = this.next();
    if (token.kind === "text" || token.kind === "bytes") return this.name(token.length);
    if ("value" in token) return String(token.value);
    throw this.damaged(`the key before byte ${this.position} is not a name`);
  }
}
