/** Reads a pickle from front to back. */

import { cutShort, type Source } from "../../bytes/source.js";
import type { InputError } from "../../support/errors.js";
import { Walk } from "../walk.js";
import { damagedPickle, LONGEST_TEXT } from "./objects.js";

const NEWLINE = 0x0a;

export class Cursor extends Walk {
  constructor(
    source: Source,
    private readonly hint?: string,
  ) {
    super(source, "pickle");
  }

  override damaged(why: string): InputError {
    return damagedPickle(this.source.label, `${why}, at byte ${this.position}`, this.hint);
  }

  override need(end: number): void {
    if (end > this.source.size) throw cutShort(this.source.label, " inside its pickle");
  }

  line(): string {
    const bytes: number[] = [];
    for (let byte = this.byte(); byte !== NEWLINE; byte = this.byte()) {
      if (bytes.push(byte) > LONGEST_TEXT) throw this.damaged("a line has no end (pickle protocol 0 is not read)");
    }
    return Buffer.from(bytes).toString("utf8");
  }
}
