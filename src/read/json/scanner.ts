/** The tokens of JSON as it is written and typed, read through a window of fixed size. */

import { CHUNK_BYTES, chunksOf, cutShort, type Progress, readInto, readUpTo, type Source } from "../../bytes/source.js";
import { ENCODING_HINT } from "../../bytes/text.js";
import { parseNumber } from "../../numerics/literals.js";
import { InputError } from "../../support/errors.js";
import { grouped, quoted } from "../../support/text.js";
import type { NumberStore } from "./nodes.js";
import { PADDING_BYTES, readNumberRun } from "./number-run.js";

export const END = -1;
export const [QUOTE, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"[]{}');
const [SPACE, TAB, NEWLINE, RETURN, COMMA, COLON, STAR, SLASH, BACKSLASH] = Buffer.from(" \t\n\r,:*/\\");
/** No key or number is longer. A longer string is data that we do not need. */
const LONGEST_TOKEN = 2 ** 16;

const IN_WORD = new Uint8Array(256);
for (let byte = 0; byte < 256; byte++) IN_WORD[byte] = Number(/[\w.+\-\x80-\xff]/.test(String.fromCharCode(byte)));

/** What a mistake that starts so probably is. */
const HINTS: [RegExp, string][] = [
  [/^\0/, `\n${ENCODING_HINT}`],
  [/^['\u2018\u2019\u201c\u201d]/, "\nJSON needs plain double quotes. Write it with json.dump, not str or print."],
  [/^\.\.\./, "\nThis looks like a printed array with values left out. Save it with np.save or torch.save."],
  [/^```/, "\nRemove the Markdown fence around the JSON."],
];

type Literal = number | boolean | null;

const KEYWORDS = new Map<string, Literal>([
  ["null", null],
  ["true", true],
  ["false", false],
]);

export class Scanner {
  private readonly window: Buffer;
  private readonly words: DataView;
  private windowStart = 0;
  private windowLength = 0;
  private at = 0;
  /** The first decimal that is too large for float64, if there was one. */
  tooLarge?: string;

  constructor(
    readonly source: Source,
    private readonly progress?: Progress,
  ) {
    this.window = Buffer.alloc(Math.min(source.size, CHUNK_BYTES) + PADDING_BYTES);
    this.words = new DataView(this.window.buffer, this.window.byteOffset, this.window.length);
  }

  get position(): number {
    return this.windowStart + this.at;
  }

  /** Slides the window, if the next token might not lie whole within it. */
  private slide(): void {
    const read = this.windowStart + this.windowLength;
    if (this.windowLength - this.at > LONGEST_TOKEN || read === this.source.size) return;
    this.windowStart = this.position;
    this.windowLength = Math.min(CHUNK_BYTES, this.source.size - this.windowStart);
    this.at = 0;
    readInto(this.source, this.windowStart, this.window.subarray(0, this.windowLength));
    this.window.fill(0, this.windowLength, this.windowLength + PADDING_BYTES);
    this.progress?.advance(this.source, this.windowStart + this.windowLength - read);
  }

  private current(): number {
    if (this.at >= this.windowLength) this.slide();
    return this.at < this.windowLength ? this.window[this.at] : END;
  }

  take(): number {
    const byte = this.current();
    if (byte !== END) this.at++;
    return byte;
  }

  /** "line 3, column 14". It costs a pass over the file, so it is only for errors. */
  place(position: number): string {
    let line = 1;
    let column = 1;
    let previous = 0;
    for (const chunk of chunksOf({ ...this.source, size: position })) {
      for (let index = 0; index < chunk.length; previous = chunk[index++]) {
        const byte = chunk[index];
        if (byte === RETURN || (byte === NEWLINE && previous !== RETURN)) line++;
        if (byte === RETURN || byte === NEWLINE) column = 1;
        else if ((byte & 0xc0) !== 0x80) column++;
      }
    }
    return `line ${line}, column ${column}`;
  }

  fail(expected: string): never {
    const { label } = this.source;
    const where = this.place(this.position);
    if (this.current() === END) throw cutShort(label, ` at ${where}: expected ${expected}`);
    const ahead = this.window.toString("utf8", this.at, Math.min(this.at + 24, this.windowLength));
    const found = /^[\w.+-]+/.exec(ahead)?.[0] ?? [...ahead][0];
    const hint = HINTS.find(([sign]) => sign.test(ahead))?.[1] ?? "";
    throw new InputError(
      `${label} is not valid JSON at ${where}: expected ${expected}, and found ${quoted(found)}.${hint}`,
    );
  }

  private skipComment(): void {
    this.at++;
    const kind = this.current();
    if (kind !== SLASH && kind !== STAR) this.fail('"/" or "*", to start a comment');
    this.at++;
    if (kind === SLASH) {
      while (![NEWLINE, RETURN, END].includes(this.take()));
      return;
    }
    for (let previous = 0, byte = this.take(); previous !== STAR || byte !== SLASH; byte = this.take()) {
      if (byte === END) this.fail("the end of the comment");
      previous = byte;
    }
  }

  /** The next byte that is not space or a comment. It is not consumed. */
  peek(): number {
    for (;;) {
      const byte = this.current();
      if (byte === SLASH) this.skipComment();
      else if (byte === SPACE || byte === NEWLINE || byte === RETURN || byte === TAB) this.at++;
      else return byte;
    }
  }

  /** Moves to the next top-level value, if there is one. Only a container may follow on the same line. */
  nextLine(): boolean {
    while (this.current() === SPACE || this.current() === TAB) this.at++;
    if (![NEWLINE, RETURN, SLASH, OPEN_LIST, OPEN_OBJECT, END].includes(this.current()))
      this.fail("the end of the line");
    return this.peek() !== END;
  }

  accept(byte: number): boolean {
    const found = this.peek() === byte;
    if (found) this.at++;
    return found;
  }

  /** Takes the comma after an item of a list or an object, unless that ends here. */
  endItem(closer: number): void {
    if (!this.accept(COMMA) && this.peek() !== closer) this.fail(`"," or "${String.fromCharCode(closer)}"`);
  }

  /** The string that starts here. Unless it is wanted `whole`, one longer than LONGEST_TOKEN is undefined. */
  string(whole = false): string | undefined {
    this.slide();
    const start = this.position;
    let escaped = false;
    this.at++;
    for (let byte = this.current(); byte !== QUOTE; byte = this.current()) {
      if (byte === END || byte === NEWLINE) this.fail("the string's closing quote");
      this.at++;
      if (byte !== BACKSLASH) continue;
      escaped = true;
      this.take();
    }
    this.at++;
    const isLong = this.position - start > LONGEST_TOKEN;
    if (isLong && !whole) return undefined;
    const text = isLong
      ? readUpTo(this.source, start + 1, this.position - start - 2).toString()
      : this.window.toString("utf8", start - this.windowStart + 1, this.at - 1);
    if (!escaped) return text;
    try {
      return JSON.parse(`"${text}"`);
    } catch {
      if (!isLong) this.at = start - this.windowStart;
      return this.fail("a string whose escapes are valid");
    }
  }

  number(text: string): number | undefined {
    const value = parseNumber(text);
    if (Math.abs(value ?? 0) === Infinity && /\d/.test(text)) this.tooLarge ??= text;
    return value;
  }

  /** The number, `true`, `false` or `null` that starts here. */
  literal(): Literal {
    this.slide();
    let end = this.at;
    while (IN_WORD[this.window[end]] && end - this.at < LONGEST_TOKEN) end++;
    const word = this.window.toString("utf8", this.at, end);
    const value = KEYWORDS.has(word) ? KEYWORDS.get(word) : this.number(word);
    if (value === undefined) {
      // A word that the end of the file broke off is a cut, and no typing error.
      if (this.windowStart + end === this.source.size && this.position > 0) this.at = end;
      this.fail("a value");
    }
    this.at = end;
    return value;
  }

  /** Reads as many plain numbers, with their commas, as come next in an array. */
  numberRun(store: NumberStore): number {
    for (let count = 0; ; ) {
      this.slide();
      if (store.filled === store.buffer.length) store.flush();
      const run = { position: this.at, filled: store.filled };
      readNumberRun(this.window, this.words, store.buffer, run);
      if (run.filled === store.filled) return count;
      count += run.filled - store.filled;
      this.at = run.position;
      store.filled = run.filled;
      if (this.window[this.at] === CLOSE_LIST) return count;
    }
  }

  /** An object's key, with the colon after it. */
  key(): string {
    if (this.peek() !== QUOTE) this.fail("a key in double quotes");
    const key = this.string() ?? this.fail(`a key of at most ${grouped(LONGEST_TOKEN)} bytes before this`);
    return this.accept(COLON) ? key : this.fail('":"');
  }
}
