/** The wire format of Protocol Buffers. */

import { Walk } from "../walk.js";

const VARINT = 0;
const DELIMITED = 2;
const FIXED_BYTES: Record<number, number | undefined> = { 1: 8, 5: 4 };
const MOST_VARINT_BYTES = 10;

/** Where a message, or any other payload, lies in the file. */
export interface Extent {
  start: number;
  end: number;
}

interface Field extends Extent {
  number: number;
}

export class Wire extends Walk {
  /** The 64 bits of the last varint. */
  low = 0;
  high = 0;

  /** One past 2^53, as a negative one is, is rounded, which leaves it too large for any size. */
  varint(): number {
    this.low = 0;
    this.high = 0;
    for (let shift = 0; shift < 7 * MOST_VARINT_BYTES; shift += 7) {
      const byte = this.byte();
      const bits = byte & 0x7f;
      if (shift < 32) this.low |= bits << shift;
      if (shift >= 28) this.high |= shift === 28 ? bits >> 4 : bits << (shift - 32);
      if (byte < 0x80) return (this.high >>> 0) * 2 ** 32 + (this.low >>> 0);
    }
    throw this.damaged(`a number before byte ${this.position} never ends`);
  }

  private payloadBytes(wireType: number): number | undefined {
    if (wireType === DELIMITED) return this.varint();
    if (wireType !== VARINT) return FIXED_BYTES[wireType];
    const { position } = this;
    this.varint();
    const bytes = this.position - position;
    this.position = position;
    return bytes;
  }

  *fields(message: Extent): Generator<Field> {
    for (let next = message.start; next < message.end; ) {
      this.position = next;
      const tag = this.varint();
      const wireType = tag % 8;
      const bytes = tag >= 8 ? this.payloadBytes(wireType) : undefined;
      if (bytes === undefined) throw this.damaged(`there is no field at byte ${next}`);
      const end = this.position + bytes;
      if (message.start === 0) this.need(end, "the model");
      if (end > message.end) throw this.damaged(`the field at byte ${next} runs past the message that holds it`);
      next = end;
      yield { number: Math.floor(tag / 8), start: this.position, end };
    }
  }

  *fieldsNumbered(message: Extent, ...numbers: number[]): Generator<Field> {
    for (const field of this.fields(message)) if (numbers.includes(field.number)) yield field;
  }

  text({ start, end }: Extent): string {
    this.position = start;
    return this.name(end - start);
  }

  integer({ start }: Extent): number {
    this.position = start;
    return this.varint();
  }

  /** Calls `use` for each varint of a field, packed or not. */
  eachVarint({ start, end }: Extent, use: (value: number) => void): void {
    for (this.position = start; this.position < end; ) use(this.varint());
    if (this.position > end) throw this.damaged(`a number runs past byte ${end}, where its list ends`);
  }
}
